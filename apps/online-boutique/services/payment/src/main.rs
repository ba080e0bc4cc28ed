use boutique_backend::payment;
use boutique_channels::{method, refusal};
use boutique_messages::ChargeRequest;

fn main() {
    sure::rpc::Server::new()
        .on(method(), async |request: ChargeRequest| payment::charge(request, sure::now()).map_err(refusal))
        .serve()
}
