//! The row of further products below a page. A failure here never costs the shopper the page.

use boutique_messages::{
    Failure, GetProductRequest, ListRecommendationsRequest, Product, Recommendations, Transport,
};

use crate::cookies::Shopper;

const SHOWN: usize = 4;

pub fn request(shopper: &Shopper, already_found: Vec<String>) -> ListRecommendationsRequest {
    ListRecommendationsRequest { user_id: shopper.id.clone(), product_ids: already_found }
}

/// Starts to fetch every recommended product. The future gives those to show.
pub fn fetch<T: Transport>(
    services: &T,
    reply: Result<Recommendations, Failure>,
) -> impl Future<Output = Vec<Product>> + use<T> {
    let ids = reply.unwrap_or_default().product_ids;
    let calls: Vec<_> = ids.into_iter().map(|id| services.call(&GetProductRequest { id })).collect();
    async move {
        let mut products = Vec::with_capacity(calls.len());
        for call in calls {
            products.extend(call.await.ok());
        }
        products.truncate(SHOWN);
        products
    }
}
