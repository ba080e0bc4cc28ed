//! The products on sale.

use std::sync::LazyLock;

use boutique_messages::{Failure, Money, Product, Products};

struct Entry {
    id: &'static str,
    name: &'static str,
    description: &'static str,
    picture: &'static str,
    price: Money,
    categories: &'static [&'static str],
}

const ENTRIES: [Entry; 9] = [
    Entry {
        id: "OLJCESPC7Z",
        name: "Sunglasses",
        description: "Amber frames and deep green lenses, for the bright side of the street.",
        picture: "/static/products/sunglasses.svg",
        price: Money::usd(19, 99),
        categories: &["accessories"],
    },
    Entry {
        id: "66VCHSJNUP",
        name: "Tank Top",
        description: "Soft striped cotton, cut loose for the warmest week of the year.",
        picture: "/static/products/tank-top.svg",
        price: Money::usd(18, 99),
        categories: &["clothing", "tops"],
    },
    Entry {
        id: "1YMWWN1N4O",
        name: "Watch",
        description: "A brass case, a leather strap and a face that tells only the time.",
        picture: "/static/products/watch.svg",
        price: Money::usd(109, 99),
        categories: &["accessories"],
    },
    Entry {
        id: "L9ECAV7KIM",
        name: "Loafers",
        description: "Chestnut leather that slips on in a second and lasts for years.",
        picture: "/static/products/loafers.svg",
        price: Money::usd(89, 99),
        categories: &["footwear"],
    },
    Entry {
        id: "2ZYFJ3GM2N",
        name: "Hairdryer",
        description: "Three heats, two speeds, and quiet enough for an early start.",
        picture: "/static/products/hairdryer.svg",
        price: Money::usd(24, 99),
        categories: &["hair", "beauty"],
    },
    Entry {
        id: "0PUK6V6EV0",
        name: "Candle Holder",
        description: "A brass dish with a ring to carry it by, from table to bedside.",
        picture: "/static/products/candle-holder.svg",
        price: Money::usd(18, 99),
        categories: &["decor", "home"],
    },
    Entry {
        id: "LS4PSXUNUM",
        name: "Salt & Pepper Shakers",
        description: "A glazed pair, one light and one dark, so you never have to guess.",
        picture: "/static/products/shakers.svg",
        price: Money::usd(18, 49),
        categories: &["kitchen"],
    },
    Entry {
        id: "9SIQT8TOJO",
        name: "Bamboo Glass Jar",
        description: "Clear glass under a snug bamboo lid keeps biscuits crisp and in view.",
        picture: "/static/products/jar.svg",
        price: Money::usd(5, 49),
        categories: &["kitchen"],
    },
    Entry {
        id: "6E92ZMYYFZ",
        name: "Mug",
        description: "Speckled stoneware, dipped in blue, with room for a proper cup.",
        picture: "/static/products/mug.svg",
        price: Money::usd(8, 99),
        categories: &["kitchen"],
    },
];

static PRODUCTS: LazyLock<Products> = LazyLock::new(|| {
    let product = |entry: &Entry| Product {
        id: entry.id.into(),
        name: entry.name.into(),
        description: entry.description.into(),
        picture: entry.picture.into(),
        price_usd: Some(entry.price),
        categories: entry.categories.iter().map(|&category| category.into()).collect(),
    };
    Products { products: ENTRIES.iter().map(product).collect() }
});

pub fn list() -> &'static Products {
    &PRODUCTS
}

pub fn get(id: &str) -> Result<&'static Product, Failure> {
    let product = PRODUCTS.products.iter().find(|product| product.id == id);
    product.ok_or_else(|| Failure::not_found(format!("no product has the id {id}")))
}

/// The products that have `query` in their name or description, in any letter case.
pub fn search(query: &str) -> Products {
    let query = query.to_lowercase();
    let has_query = |text: &str| text.to_lowercase().contains(&query);
    let matches = |product: &&Product| has_query(&product.name) || has_query(&product.description);
    Products { products: PRODUCTS.products.iter().filter(matches).cloned().collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_are_found_by_id() {
        assert_eq!(get("1YMWWN1N4O").unwrap().price_usd, Some(Money::usd(109, 99)));
        assert!(get("1ymwwn1n4o").unwrap_err().is_not_found());
    }

    #[test]
    fn search_reads_names_and_descriptions_in_any_case() {
        let names = |query| search(query).products.into_iter().map(|found| found.name).collect::<Vec<_>>();
        assert_eq!(names("GLASS"), ["Sunglasses", "Bamboo Glass Jar"]);
        assert_eq!(names("Brass"), ["Watch", "Candle Holder"]);
        assert!(names("bicycle").is_empty());
    }
}
