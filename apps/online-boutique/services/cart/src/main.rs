use std::cell::RefCell;

use boutique_backend::cart::Carts;
use boutique_channels::{method, refusal};
use boutique_messages::{AddItemRequest, Empty, EmptyCartRequest, GetCartRequest};

fn main() {
    let carts: &RefCell<Carts> = Box::leak(Box::default());
    sure::rpc::Server::new()
        .on(method(), async move |request: GetCartRequest| Ok(carts.borrow_mut().get(&request.user_id)))
        .on(method(), async move |request: AddItemRequest| {
            carts.borrow_mut().add(request).map_err(refusal)?;
            Ok(Empty {})
        })
        .on(method(), async move |request: EmptyCartRequest| {
            carts.borrow_mut().empty(&request.user_id);
            Ok(Empty {})
        })
        .serve()
}
