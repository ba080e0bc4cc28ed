//! What the shop's services say to each other, and the [`Transport`] that carries it.

mod borrowed;
mod card;
mod money;
mod transport;

pub use borrowed::Borrowed;
pub use card::passes_luhn;
pub use money::{CurrencyCode, NANOS_PER_UNIT};
pub use transport::{Failure, Rpc, Transport};

include!(concat!(env!("OUT_DIR"), "/boutique.rs"));

impl Rpc for ListProductIdsRequest {
    type Reply = ProductIds;
    const SERVICE: &'static str = ListProductsRequest::SERVICE;
    const PATH: &'static str = ListProductsRequest::PATH;
}
