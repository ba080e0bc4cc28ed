use boutique_backend::catalog;
use boutique_channels::{lending_method, method, refusal};
use boutique_messages::{GetProductRequest, ListProductsRequest, SearchProductsRequest};

fn main() {
    sure::rpc::Server::new()
        .on(lending_method(), async |request: GetProductRequest| {
            Ok(catalog::get(&request.id).map_err(refusal)?.into())
        })
        .on(lending_method(), async |_: ListProductsRequest| Ok(catalog::list().into()))
        .on(method(), async |request: SearchProductsRequest| Ok(catalog::search(&request.query)))
        .serve()
}
