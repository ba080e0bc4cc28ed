//! Reads and checks the three forms, before any service is called.

use std::borrow::Cow;

use boutique_messages::{Address, Card, CartItem, PlaceOrderRequest, passes_luhn};
use email_address::{EmailAddress, Options};

use crate::http::Request;
use crate::problem::Problem;

/// Fields after this many are ignored.
const MAX_FIELDS: usize = 64;

pub fn cart_item(request: &Request) -> Result<CartItem, Problem> {
    let mut form = Form::new(request);
    let item = CartItem {
        product_id: form.text("product_id", "is required", |id| !id.is_empty()),
        quantity: form.number("quantity", "must be a whole number from 1 to 10", |n| (1..=10).contains(n)),
    };
    form.finish(item)
}

pub fn currency_code(request: &Request) -> Result<String, Problem> {
    let mut form = Form::new(request);
    let is_iso_4217 = |code: &str| iso_currency::Currency::from_code(code).is_some();
    let code = form.text("currency_code", "must be an ISO 4217 code, such as EUR", is_iso_4217);
    form.finish(code)
}

/// The order, but for the user and the currency, which are not in the form.
pub fn order(request: &Request) -> Result<PlaceOrderRequest, Problem> {
    const SHORT_TEXT: &str = "must have 1 to 128 characters";
    const NOT_ZERO: &str = "must be a whole number other than 0";
    let up_to = |limit| move |text: &str| (1..=limit).contains(&text.chars().count());

    let mut form = Form::new(request);
    let email = form.text("email", "must be an address such as name@example.com", is_email);
    let address = Address {
        street: form.text("street_address", "must have 1 to 512 characters", up_to(512)),
        city: form.text("city", SHORT_TEXT, up_to(128)),
        state: form.text("state", SHORT_TEXT, up_to(128)),
        country: form.text("country", SHORT_TEXT, up_to(128)),
        // Kept as text for the sake of leading zeros.
        zip_code: form.text("zip_code", NOT_ZERO, |zip| zip.parse::<i64>().is_ok_and(|zip| zip != 0)),
    };
    let card = Card {
        number: form.text("credit_card_number", "must be a valid card number, without hyphens", is_card),
        expiration_month: form
            .number("credit_card_expiration_month", "must be from 1 to 12", |month| (1..=12).contains(month)),
        expiration_year: form.number("credit_card_expiration_year", NOT_ZERO, |&year| year != 0),
        cvv: form.number("credit_card_cvv", NOT_ZERO, |&cvv| cvv != 0),
    };
    form.finish(PlaceOrderRequest { email, address: Some(address), card: Some(card), ..Default::default() })
}

fn is_email(text: &str) -> bool {
    let plain = Options::default().with_required_tld().without_display_text().without_domain_literal();
    EmailAddress::parse_with_options(text, plain).is_ok()
}

fn is_card(number: &str) -> bool {
    let is_group = |group: &str| group.len() >= 3 && group.bytes().all(|byte| byte.is_ascii_digit());
    let digits = || number.bytes().filter(u8::is_ascii_digit).map(|byte| byte - b'0');
    number.split(' ').all(is_group) && (12..=19).contains(&digits().count()) && passes_luhn(digits())
}

/// A field that is wrong, and the rule that it breaks.
#[derive(Debug)]
pub struct Mistake {
    pub field: &'static str,
    pub rule: &'static str,
}

/// Hands out fields and notes every mistake, so that the shopper hears of all at once.
struct Form<'a> {
    /// The body's fields, then the query's. The first of a name counts.
    fields: Vec<(Cow<'a, str>, Cow<'a, str>)>,
    mistakes: Vec<Mistake>,
}

impl<'a> Form<'a> {
    fn new(request: &Request<'a>) -> Self {
        let fields =
            form_urlencoded::parse(request.body).chain(form_urlencoded::parse(request.query.as_bytes()));
        Self { fields: fields.take(MAX_FIELDS).collect(), mistakes: Vec::new() }
    }

    fn take(&mut self, field: &str) -> Cow<'a, str> {
        let found = self.fields.iter_mut().find(|(name, _)| name == field);
        found.map(|(_, value)| std::mem::take(value)).unwrap_or_default()
    }

    fn text(&mut self, field: &'static str, rule: &'static str, is_valid: impl Fn(&str) -> bool) -> String {
        let text = self.take(field);
        if !is_valid(&text) {
            self.mistakes.push(Mistake { field, rule });
        }
        text.into_owned()
    }

    fn number<N>(&mut self, field: &'static str, rule: &'static str, is_valid: impl Fn(&N) -> bool) -> N
    where
        N: std::str::FromStr + Default,
    {
        self.take(field).parse().ok().filter(is_valid).unwrap_or_else(|| {
            self.mistakes.push(Mistake { field, rule });
            N::default()
        })
    }

    fn finish<T>(self, value: T) -> Result<T, Problem> {
        if self.mistakes.is_empty() { Ok(value) } else { Err(Problem::InvalidForm(self.mistakes)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORDER: &str = "email=buyer%40example.com&street_address=12+Test+Road&zip_code=01234&city=Testville\
        &state=TS&country=Testland&credit_card_number=4111111111111111&credit_card_expiration_month=1\
        &credit_card_expiration_year=2099&credit_card_cvv=123";

    fn wrong_fields<T>(outcome: Result<T, Problem>) -> Vec<&'static str> {
        match outcome {
            Err(Problem::InvalidForm(mistakes)) => mistakes.iter().map(|mistake| mistake.field).collect(),
            _ => Vec::new(),
        }
    }

    fn query(query: &str) -> Request<'_> {
        Request { query, ..Request::default() }
    }

    /// Tries each value in a valid order. The body's field hides the query's.
    fn check_order_field(field: &str, valid: &[&str], invalid: &[&str]) {
        let wrong_with = |value| {
            let body = form_urlencoded::Serializer::new(String::new()).append_pair(field, value).finish();
            wrong_fields(order(&Request { body: body.as_bytes(), ..query(ORDER) }))
        };
        for value in valid {
            assert_eq!(wrong_with(value), [""; 0], "{value}");
        }
        for value in invalid.iter().chain(&[""]) {
            assert_eq!(wrong_with(value), [field], "{value}");
        }
    }

    #[test]
    fn an_order_is_decoded() {
        let address = order(&query(ORDER)).unwrap().address.unwrap();
        assert_eq!((&*address.street, &*address.zip_code), ("12 Test Road", "01234"));
    }

    #[test]
    fn every_missing_field_is_reported() {
        assert_eq!(wrong_fields(order(&query(""))).len(), 10);
    }

    #[test]
    fn an_email_needs_a_dot_in_its_domain() {
        let invalid =
            ["a@localhost", "a.example.com", "a b@example.com", "A <a@example.com>", "a@b..c", "a\n@b.c"];
        check_order_field("email", &["a.b+c@mail.example.com"], &invalid);
    }

    #[test]
    fn lengths_count_characters() {
        check_order_field("street_address", &[&"é".repeat(512)], &[&"a".repeat(513)]);
        for field in ["city", "state", "country"] {
            check_order_field(field, &[&"é".repeat(128)], &[&"a".repeat(129)]);
        }
    }

    #[test]
    fn numbers_are_decimal_and_not_zero() {
        for field in ["zip_code", "credit_card_expiration_year", "credit_card_cvv"] {
            check_order_field(field, &["7", "007"], &["0", "000", "1.5", "0x10", "SW1"]);
        }
        check_order_field("credit_card_expiration_month", &["1", "12"], &["0", "13", "-1"]);
    }

    #[test]
    fn card_numbers_may_be_grouped_by_single_spaces() {
        let valid = ["4111 1111 1111 1111", "3782 822463 10005", &"0".repeat(12), &"0".repeat(19)];
        let invalid = [
            "4111-1111-1111-1111",
            "4111  1111 1111 1111",
            "41 111111 1111 1111",
            " 4111111111111111",
            "4111111111111112",
            &"0".repeat(11),
            &"0".repeat(20),
        ];
        check_order_field("credit_card_number", &valid, &invalid);
    }

    #[test]
    fn a_cart_item_has_a_product_and_one_to_ten_of_it() {
        assert_eq!(cart_item(&query("product_id=X&quantity=10")).unwrap().quantity, 10);
        assert_eq!(wrong_fields(cart_item(&query("quantity=0"))), ["product_id", "quantity"]);
        assert_eq!(wrong_fields(cart_item(&query("product_id=X&quantity=11"))), ["quantity"]);
    }

    #[test]
    fn a_currency_need_not_be_offered_but_must_exist() {
        let is_valid = |code| currency_code(&query(&format!("currency_code={code}"))).is_ok();
        assert_eq!(
            ["EUR", "AED", "eur", "ZZZ", "DEM", ""].map(is_valid),
            [true, true, false, false, false, false]
        );
    }
}
