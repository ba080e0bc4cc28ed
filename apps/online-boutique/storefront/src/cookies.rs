//! The two cookies that tell who a shopper is and which currency they use.

use boutique_messages::CurrencyCode;
use uuid::Uuid;

pub const SESSION: &str = "shop_session-id";
pub const CURRENCY: &str = "shop_currency";
/// Cookies after this many are ignored.
const MAX_COOKIES: usize = 64;

pub struct Shopper {
    pub id: String,
    pub currency: CurrencyCode,
    /// The request had no session, so the response must set one.
    pub is_new: bool,
}

impl Shopper {
    pub fn from_cookies(header: &str) -> Self {
        let (mut session, mut currency) = (None, CurrencyCode::USD);
        // The cookies have no Path, so a visit that began at /product/ID leaves a second session that
        // is sent only there. Browsers send the one for the whole site last, so the last one wins.
        for (name, value) in parse(header) {
            match name {
                SESSION => session = Some(value),
                CURRENCY => currency = CurrencyCode::new(value),
                _ => {}
            }
        }
        Self { id: session.map_or_else(new_session_id, str::to_owned), currency, is_new: session.is_none() }
    }
}

fn new_session_id() -> String {
    Uuid::new_v4().hyphenated().encode_lower(&mut Uuid::encode_buffer()).to_owned()
}

/// The `Set-Cookie` value that keeps a cookie for two days.
pub fn set(name: &str, value: &str) -> String {
    [name, "=", value, "; Max-Age=172800"].concat()
}

/// A `Set-Cookie` value that deletes it, for each cookie in `header` whose name is well-formed.
pub fn expire_all(header: &str) -> impl Iterator<Item = String> {
    parse(header).filter(|(name, _)| is_token(name)).map(|(name, _)| [name, "=; Max-Age=0"].concat())
}

fn parse(header: &str) -> impl Iterator<Item = (&str, &str)> {
    header.split(';').take(MAX_COOKIES).filter_map(|pair| pair.trim_ascii().split_once('='))
}

fn is_token(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !name.is_empty() && name.bytes().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newcomer_gets_a_random_session_and_dollars() {
        let shopper = Shopper::from_cookies("theme=dark; junk");
        assert!(shopper.is_new);
        assert_eq!(Uuid::parse_str(&shopper.id).unwrap().get_version_num(), 4);
        assert_eq!(shopper.currency, CurrencyCode::USD);
    }

    #[test]
    fn any_value_is_accepted_and_the_last_one_wins() {
        let shopper = Shopper::from_cookies("shop_session-id=one; shop_currency=ZZZ;shop_session-id=<a=b>");
        assert_eq!((&*shopper.id, shopper.is_new), ("<a=b>", false));
        assert_eq!(shopper.currency, CurrencyCode::new("ZZZ"));
    }

    #[test]
    fn only_well_formed_names_are_sent_back() {
        let expired: Vec<String> = expire_all("a=1; b\r\nc=2; =3; d e=4; f=").collect();
        assert_eq!(expired, ["a=; Max-Age=0", "f=; Max-Age=0"]);
        assert_eq!(expire_all(&"a=1;".repeat(1000)).count(), MAX_COOKIES);
    }
}
