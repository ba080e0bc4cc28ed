//! Card payments. The card is checked, and no money moves.

use std::time::SystemTime;

use boutique_messages::{Card, ChargeRequest, Failure, Transaction, passes_luhn};
use time::UtcDateTime;
use uuid::Uuid;

use crate::random::uuid_text;

const NUMBER_LENGTH: usize = 16;
/// These begin like a Visa, but are Visa Electron.
const ELECTRON_PREFIXES: [&str; 6] = ["4026", "417500", "4508", "4844", "4913", "4917"];

pub fn charge(request: ChargeRequest, now: SystemTime) -> Result<Transaction, Failure> {
    let Card { mut number, expiration_year, expiration_month, .. } = request.card.unwrap_or_default();
    number.retain(|character| character != ' ' && character != '-');
    let is_all_digits = number.bytes().all(|byte| byte.is_ascii_digit());
    if !is_all_digits || !passes_luhn(number.bytes().map(|byte| byte - b'0')) {
        return Err(Failure::invalid("the card number is not valid"));
    }
    if !is_visa_or_mastercard(&number) {
        return Err(Failure::invalid("only Visa and Mastercard are accepted"));
    }
    let today = UtcDateTime::from(now);
    if (expiration_year, expiration_month) < (today.year().into(), u8::from(today.month()).into()) {
        return Err(Failure::invalid("the card has expired"));
    }
    Ok(Transaction { id: uuid_text(Uuid::new_v4()) })
}

fn is_visa_or_mastercard(number: &str) -> bool {
    number.len() == NUMBER_LENGTH
        && match number.as_bytes() {
            [b'4', ..] => !ELECTRON_PREFIXES.iter().any(|prefix| number.starts_with(prefix)),
            [b'5', b'1'..=b'5', ..] => true,
            _ => false,
        }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    const LAST_SECOND_OF_JUNE_2030: u64 = 1_909_094_399;

    fn pay(number: &str, (year, month): (i64, u32), seconds: u64) -> Result<String, String> {
        let card = Card { number: number.into(), cvv: 0, expiration_year: year, expiration_month: month };
        let now = UNIX_EPOCH + Duration::from_secs(seconds);
        let outcome = charge(ChargeRequest { amount: None, card: Some(card) }, now);
        outcome.map(|transaction| transaction.id).map_err(|failure| failure.message)
    }

    /// A 16-digit number that passes the Luhn check.
    fn number_starting(prefix: &str) -> String {
        let mut candidates = (0..10).map(|check| format!("{prefix:0<15}{check}"));
        candidates.find(|number| passes_luhn(number.bytes().map(|byte| byte - b'0'))).unwrap()
    }

    #[test]
    fn visa_and_mastercard_get_a_random_id() {
        let numbers = ["4111 1111-1111 1111".into(), number_starting("51"), number_starting("55")];
        for number in numbers {
            let id = pay(&number, (2099, 1), 0).unwrap();
            assert_eq!(Uuid::parse_str(&id).unwrap().get_version_num(), 4);
        }
    }

    #[test]
    fn other_cards_are_refused() {
        let prefixes = ["4026", "417500", "4508", "4844", "4913", "4917", "50", "56", "2221", "6011"];
        let wrong_lengths = ["4222222222222".into(), "378282246310005".into(), String::new()];
        for number in prefixes.map(number_starting).into_iter().chain(wrong_lengths) {
            assert_eq!(pay(&number, (2099, 1), 0).unwrap_err(), "only Visa and Mastercard are accepted");
        }
        for number in ["4111111111111112", "4111.1111.1111.1111"] {
            assert_eq!(pay(number, (2099, 1), 0).unwrap_err(), "the card number is not valid");
        }
    }

    #[test]
    fn a_card_is_good_through_its_expiry_month() {
        let visa = "4111111111111111";
        assert!(pay(visa, (2030, 6), LAST_SECOND_OF_JUNE_2030).is_ok());
        assert_eq!(pay(visa, (2030, 6), LAST_SECOND_OF_JUNE_2030 + 1).unwrap_err(), "the card has expired");
        assert!(pay(visa, (2029, 12), LAST_SECOND_OF_JUNE_2030).is_err());
        assert!(pay(visa, (2031, 1), LAST_SECOND_OF_JUNE_2030).is_ok());
    }
}
