use boutique_backend::ad;
use boutique_channels::method;
use boutique_messages::GetAdsRequest;

fn main() {
    sure::rpc::Server::new()
        .on(method(), async |request: GetAdsRequest| Ok(ad::ads(&request.categories)))
        .serve()
}
