//! How amounts and currencies are shown.

use std::fmt;

use askama::filters::HtmlSafe;
use askama::{FastWritable, NO_VALUES, Values};
use boutique_messages::{CurrencyCode, Money};

const NANOS_PER_CENT: u32 = 10_000_000;

/// A currency that the menu offers.
pub struct Offered {
    pub code: CurrencyCode,
    pub letters: &'static str,
    pub symbol: &'static str,
}

const fn offer(letters: &'static str, symbol: &'static str) -> Offered {
    Offered { code: CurrencyCode::new(letters), letters, symbol }
}

static OFFERED: [Offered; 6] = [
    offer("EUR", "€"),
    offer("USD", "$"),
    offer("JPY", "¥"),
    offer("GBP", "£"),
    offer("TRY", "₺"),
    offer("CAD", "$"),
];

pub fn offered(code: CurrencyCode) -> Option<&'static Offered> {
    OFFERED.iter().find(|offered| offered.code == code)
}

/// Shows as the symbol, the units and two decimals, which are truncated.
#[derive(Clone, Copy)]
pub struct Price(pub Money);

impl FastWritable for Price {
    fn write_into<W: fmt::Write + ?Sized>(&self, out: &mut W, _: &dyn Values) -> askama::Result<()> {
        let cents = (self.0.nanos.unsigned_abs() / NANOS_PER_CENT % 100) as u8;
        out.write_str(offered(self.0.currency()).map_or("$", |offered| offered.symbol))?;
        out.write_str(itoa::Buffer::new().format(self.0.units))?;
        for byte in [b'.', b'0' + cents / 10, b'0' + cents % 10] {
            out.write_char(byte.into())?;
        }
        Ok(())
    }
}

impl fmt::Display for Price {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        Ok(self.write_into(formatter, NO_VALUES)?)
    }
}

impl HtmlSafe for Price {}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(code: &str, units: i64, nanos: i32) -> String {
        Price(Money { currency_code: CurrencyCode::new(code).0, units, nanos }).to_string()
    }

    #[test]
    fn decimals_are_truncated_and_units_not_grouped() {
        assert_eq!(shown("JPY", 12297, 869_999_999), "¥12297.86");
        assert_eq!(shown("TRY", 0, 50_000_000), "₺0.05");
    }

    #[test]
    fn a_currency_that_is_not_offered_shows_a_dollar_sign() {
        assert_eq!(shown("CHF", 3, 0), "$3.00");
    }
}
