use boutique_backend::currency;
use boutique_channels::{method, refusal};
use boutique_messages::{ConvertRequest, GetSupportedCurrenciesRequest};

fn main() {
    sure::rpc::Server::new()
        .on(method(), async |request: ConvertRequest| currency::convert(request).map_err(refusal))
        .on(method(), async |_: GetSupportedCurrenciesRequest| Ok(currency::supported()))
        .serve()
}
