use boutique_backend::shipping;
use boutique_channels::method;
use boutique_messages::{GetQuoteRequest, ShipOrderRequest};

fn main() {
    sure::rpc::Server::new()
        .on(method(), async |request: GetQuoteRequest| Ok(shipping::quote(&request)))
        .on(method(), async |request: ShipOrderRequest| Ok(shipping::ship(request)))
        .serve()
}
