use boutique_backend::recommendation;
use boutique_channels::{Channels, method, refusal};
use boutique_messages::ListRecommendationsRequest;

fn main() {
    sure::rpc::Server::new()
        .on(method(), async |request: ListRecommendationsRequest| {
            recommendation::recommend(&Channels, request).await.map_err(refusal)
        })
        .serve()
}
