//! Offers, chosen by product category.

use boutique_messages::{Advert, Adverts};

use crate::random::with_rng;

/// Category, link and text.
type Offer = (&'static str, &'static str, &'static str);

const OFFERS: [Offer; 7] = [
    ("clothing", "/product/66VCHSJNUP", "Warm days ahead: the Tank Top is 20% off."),
    ("accessories", "/product/1YMWWN1N4O", "One for each wrist: the Watch is 2 for 1."),
    ("footwear", "/product/L9ECAV7KIM", "Walk twice as far: Loafers are 2 for 1."),
    ("hair", "/product/2ZYFJ3GM2N", "Out the door sooner: the Hairdryer is 50% off."),
    ("decor", "/product/0PUK6V6EV0", "For long evenings: the Candle Holder is 30% off."),
    ("kitchen", "/product/9SIQT8TOJO", "Tidy the pantry: the Bamboo Glass Jar is 10% off."),
    ("kitchen", "/product/6E92ZMYYFZ", "Put the kettle on: Mugs are 3 for 2."),
];
const RANDOM_DRAWS: usize = 2;

/// All ads of the given categories, or two random ones if there are none.
pub fn ads(categories: &[String]) -> Adverts {
    let advert = |&(_, link, text): &Offer| Advert { link: link.to_owned(), text: text.to_owned() };
    let is_wanted = |offer: &&Offer| categories.iter().any(|category| category == offer.0);
    let mut adverts: Vec<Advert> = OFFERS.iter().filter(is_wanted).map(advert).collect();
    if adverts.is_empty() {
        adverts.extend((0..RANDOM_DRAWS).map(|_| advert(&OFFERS[with_rng(|rng| rng.usize(..OFFERS.len()))])));
    }
    Adverts { adverts }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn links(categories: &[&str]) -> Vec<String> {
        let categories: Vec<String> = categories.iter().map(|&category| category.into()).collect();
        ads(&categories).adverts.into_iter().map(|advert| advert.link).collect()
    }

    #[test]
    fn a_category_gives_all_its_ads() {
        assert_eq!(links(&["kitchen"]), ["/product/9SIQT8TOJO", "/product/6E92ZMYYFZ"]);
        assert_eq!(links(&["hair", "beauty"]), ["/product/2ZYFJ3GM2N"]);
    }

    #[test]
    fn no_match_gives_two_of_the_seven() {
        assert_eq!(links(&["tops"]).len(), 2);
        assert_eq!((0..500).flat_map(|_| links(&[])).collect::<HashSet<_>>().len(), 7);
    }
}
