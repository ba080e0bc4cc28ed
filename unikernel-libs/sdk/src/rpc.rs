//! Typed calls with protobuf messages. Each is `POST /Service/Method`, so `curl` can make one too.
//!
//! ```no_run
//! use sure::rpc::{Client, Method, Server};
//!
//! #[derive(prost::Message)]
//! struct Number {
//!     #[prost(int64, tag = "1")]
//!     value: i64,
//! }
//!
//! const DOUBLE: Method<Number, Number> = Method::new("/maths.Maths/Double");
//! const MATHS: Client = Client::new("maths");
//!
//! // In the function `maths`:
//! fn serve() {
//!     Server::new().on(DOUBLE, async |number: Number| Ok(Number { value: 2 * number.value })).serve()
//! }
//!
//! // In its caller. Both calls are under way before the first is awaited.
//! async fn sum_of_doubles() -> Result<i64, sure::Error> {
//!     let first = MATHS.call(DOUBLE, &Number { value: 1 });
//!     let second = MATHS.call(DOUBLE, &Number { value: 2 });
//!     Ok(first.await?.value + second.await?.value)
//! }
//! ```

mod client;
mod server;

pub use client::{Call, Client};
pub use server::Server;
use std::marker::PhantomData;

/// The longest encoded message, in bytes. A longer one is an error with the status 413.
pub const MAX_MESSAGE: usize = 4 << 20;
/// Messages up to this size are encoded straight into their record.
const WHOLE_MESSAGE: usize = sure_abi::INITIAL_CREDIT as usize;
const MAX_NAME: usize = 1024;

/// A method's path and its message types. Caller and callee share the constant.
pub struct Method<In, Out> {
    path: &'static str,
    types: PhantomData<fn(In) -> Out>,
}

impl<In, Out> Method<In, Out> {
    /// `path` is `/package.Service/Method`.
    ///
    /// # Panics
    /// If it does not start with `/`, or is over 1,024 bytes. In a constant, that is a compile error.
    pub const fn new(path: &'static str) -> Self {
        assert!(
            matches!(path.as_bytes(), [b'/', ..]) && path.len() <= MAX_NAME,
            "a method is /package.Service/Method"
        );
        Self { path, types: PhantomData }
    }
}

impl<In, Out> Clone for Method<In, Out> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<In, Out> Copy for Method<In, Out> {}
