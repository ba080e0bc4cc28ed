use boutique_backend::checkout::Checkout;
use boutique_channels::{Channels, method, refusal};
use boutique_messages::PlaceOrderRequest;

fn main() {
    let checkout = Checkout::new(Channels);
    sure::rpc::Server::new()
        .on(method(), async move |request: PlaceOrderRequest| {
            checkout.place_order(request, sure::now()).await.map_err(refusal)
        })
        .serve()
}
