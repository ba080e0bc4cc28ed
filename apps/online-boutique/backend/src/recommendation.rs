//! Products that a shopper might also like: any that they have not found yet.

use boutique_messages::{
    Failure, ListProductIdsRequest, ListRecommendationsRequest, Recommendations, Transport,
};

use crate::random::with_rng;

const MAX_RECOMMENDATIONS: usize = 5;

pub async fn recommend(
    services: &impl Transport,
    request: ListRecommendationsRequest,
) -> Result<Recommendations, Failure> {
    let listing = services.call(&ListProductIdsRequest {}).await?;
    let ids = listing.products.into_iter().map(|product| product.id);
    Ok(Recommendations { product_ids: draw(ids, &request.product_ids) })
}

fn draw(ids: impl Iterator<Item = String>, excluded: &[String]) -> Vec<String> {
    let mut ids: Vec<String> = ids.filter(|id| !excluded.contains(id)).collect();
    with_rng(|rng| rng.shuffle(&mut ids));
    ids.truncate(MAX_RECOMMENDATIONS);
    ids
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn drawn(excluded: &str) -> BTreeSet<String> {
        let excluded: Vec<String> = excluded.chars().map(String::from).collect();
        draw("abcdefghi".chars().map(String::from), &excluded).into_iter().collect()
    }

    #[test]
    fn up_to_five_distinct_products_are_drawn() {
        assert_eq!(["", "abcd", "abcdef", "abcdefghi"].map(|excluded| drawn(excluded).len()), [5, 5, 3, 0]);
    }

    #[test]
    fn every_product_comes_up_but_the_excluded() {
        let seen: BTreeSet<String> = (0..200).flat_map(|_| drawn("c")).collect();
        assert_eq!(seen.into_iter().collect::<String>(), "abdefghi");
    }
}
