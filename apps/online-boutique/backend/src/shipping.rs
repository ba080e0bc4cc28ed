//! Shipping quotes and tracking ids.

use boutique_messages::{GetQuoteRequest, Money, ShipOrderRequest, Shipment};

use crate::random::with_rng;

const FLAT_RATE: Money = Money::usd(8, 99);

pub fn quote(request: &GetQuoteRequest) -> Money {
    if request.items.is_empty() { Money::usd(0, 0) } else { FLAT_RATE }
}

/// Gives a tracking id such as `KD-29417-148203551`, where 29 is the length of the address and 14 half that.
pub fn ship(request: ShipOrderRequest) -> Shipment {
    let address = request.address.unwrap_or_default();
    let length = address.street.len() + address.city.len() + address.state.len() + ", , ".len();
    let mut tracking_id = String::with_capacity(24);
    with_rng(|rng| {
        tracking_id.extend((0..2).map(|_| char::from(rng.u8(b'A'..=b'Y'))));
        for (number, random_digits) in [(length, 3), (length / 2, 7)] {
            tracking_id.push('-');
            tracking_id.push_str(itoa::Buffer::new().format(number));
            tracking_id.extend((0..random_digits).map(|_| char::from(rng.u8(b'0'..=b'9'))));
        }
    });
    Shipment { tracking_id }
}

#[cfg(test)]
mod tests {
    use boutique_messages::{Address, CartItem};

    use super::*;

    #[test]
    fn the_rate_is_flat_and_an_empty_cart_ships_free() {
        let cost = |lines| quote(&GetQuoteRequest { address: None, items: vec![CartItem::default(); lines] });
        assert_eq!([0, 1, 9].map(cost), [Money::usd(0, 0), Money::usd(8, 99), Money::usd(8, 99)]);
    }

    #[test]
    fn the_tracking_id_holds_the_address_length_in_bytes() {
        let (street, city, state) = ("12 Test Road".into(), "Zürich".into(), "ZH".into());
        let address = Address { street, city, state, country: "not counted".into(), zip_code: "8000".into() };
        for _ in 0..200 {
            let id = ship(ShipOrderRequest { address: Some(address.clone()), items: vec![] }).tracking_id;
            let shape =
                id.replace(|c| matches!(c, 'A'..='Y'), "A").replace(|c: char| c.is_ascii_digit(), "0");
            assert_eq!((&*shape, &id[3..5], &id[9..11]), ("AA-00000-000000000", "25", "12"), "{id}");
        }
    }
}
