//! Joins the shop's messages to the SURE SDK.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use boutique_messages::{Borrowed, Failure, Rpc, Transport};
use sure::rpc::{Call, Client, Method};

/// Calls the other services of this namespace.
pub struct Channels;

impl Transport for Channels {
    fn call<Q: Rpc>(&self, request: &Q) -> impl Future<Output = Result<Q::Reply, Failure>> + use<Q> {
        Reply(const { Client::new(Q::SERVICE) }.call(method(), request))
    }

    fn call_within<Q: Rpc>(
        &self,
        request: &Q,
        timeout: Duration,
    ) -> impl Future<Output = Result<Q::Reply, Failure>> + use<Q> {
        Reply(const { Client::new(Q::SERVICE) }.with_timeout(timeout).call(method(), request))
    }
}

/// Not an `async fn`, whose future would hold room for the call twice and move it when first polled.
struct Reply<M>(Call<M>);

impl<M> Future for Reply<M>
where
    Call<M>: Future<Output = Result<M, sure::Error>>,
{
    type Output = Result<M, Failure>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let failure =
            |error: sure::Error| Failure { status: error.status(), message: error.message().into() };
        Pin::new(&mut self.0).poll(context).map_err(failure)
    }
}

/// The method that takes a `Q`.
pub const fn method<Q: Rpc>() -> Method<Q, Q::Reply> {
    Method::new(Q::PATH)
}

/// The same, for a handler that replies with data that it keeps.
pub const fn lending_method<Q: Rpc<Reply: Clone>>() -> Method<Q, Borrowed<Q::Reply>> {
    Method::new(Q::PATH)
}

/// What a handler returns so that its caller sees `failure`.
pub fn refusal(failure: Failure) -> sure::Error {
    sure::Error::new(failure.status, failure.message)
}
