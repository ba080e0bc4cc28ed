use crate::{ConvertRequest, Failure, Money, Order};

pub const NANOS_PER_UNIT: i64 = 1_000_000_000;

/// A currency code in the form that messages carry: three letters, the first in the lowest byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CurrencyCode(pub u32);

impl CurrencyCode {
    pub const USD: Self = Self::new("USD");

    /// Text that is not three bytes long gives a code that no currency has.
    pub const fn new(text: &str) -> Self {
        match *text.as_bytes() {
            [first, second, third] => Self(u32::from_le_bytes([first, second, third, 0])),
            _ => Self(0),
        }
    }

    pub fn letters(self) -> String {
        String::from_utf8_lossy(&self.0.to_le_bytes()[..3]).into_owned()
    }
}

impl Money {
    pub const fn usd(dollars: i64, cents: i32) -> Self {
        Self { currency_code: CurrencyCode::USD.0, units: dollars, nanos: cents * 10_000_000 }
    }

    pub fn currency(self) -> CurrencyCode {
        CurrencyCode(self.currency_code)
    }

    /// The request for this amount in another currency.
    pub fn to_currency(self, currency: CurrencyCode) -> ConvertRequest {
        ConvertRequest { from: Some(self), to_code: currency.0 }
    }

    /// The exact product.
    pub fn times(self, quantity: u32) -> Result<Self, Failure> {
        let quantity = i64::from(quantity);
        self.carried(self.units.checked_mul(quantity), i64::from(self.nanos) * quantity)
    }

    /// The exact sum of two amounts in one currency.
    pub fn plus(self, other: Self) -> Result<Self, Failure> {
        if self.currency_code != other.currency_code {
            return Err(Failure::invalid("amounts in different currencies cannot be added"));
        }
        self.carried(self.units.checked_add(other.units), i64::from(self.nanos) + i64::from(other.nanos))
    }

    fn carried(self, units: Option<i64>, nanos: i64) -> Result<Self, Failure> {
        match units.and_then(|units| units.checked_add(nanos / NANOS_PER_UNIT)) {
            Some(units) => Ok(Self { units, nanos: (nanos % NANOS_PER_UNIT) as i32, ..self }),
            None => Err(Failure::invalid("the amount is too large")),
        }
    }
}

impl Order {
    /// All lines, plus shipping.
    pub fn total(&self) -> Result<Money, Failure> {
        self.lines.iter().try_fold(self.shipping_cost.unwrap_or_default(), |total, line| {
            let quantity = line.item.as_ref().map_or(0, |item| item.quantity);
            total.plus(line.unit_cost.unwrap_or_default().times(quantity)?)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nanos_carry_into_units() {
        assert_eq!(Money::usd(19, 99).times(10), Ok(Money::usd(199, 90)));
        assert_eq!(Money::usd(8, 99).plus(Money::usd(0, 1)), Ok(Money::usd(9, 0)));
        assert_eq!(Money::usd(0, 99).times(u32::MAX), Ok(Money::usd(4_252_017_622, 5)));
    }

    #[test]
    fn overflow_and_mixed_currencies_are_refused() {
        assert!(Money::usd(i64::MAX, 0).times(2).is_err());
        assert!(Money::usd(i64::MAX, 50).plus(Money::usd(0, 50)).is_err());
        let euro = Money { currency_code: CurrencyCode::new("EUR").0, units: 1, nanos: 0 };
        assert!(Money::usd(1, 0).plus(euro).is_err());
    }

    #[test]
    fn only_three_bytes_make_a_code() {
        assert_eq!(CurrencyCode::new("JPY").letters(), "JPY");
        for text in ["", "US", "USDX", "usd"] {
            assert_ne!(CurrencyCode::new(text), CurrencyCode::USD);
        }
    }
}
