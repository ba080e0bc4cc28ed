use std::time::Duration;

use prost::Message;

/// A request, with the service and the method that answer it.
pub trait Rpc: Message + Default + 'static {
    type Reply: Message + Default + 'static;
    const SERVICE: &'static str;
    const PATH: &'static str;
}

/// Carries calls to the other services.
///
/// A call starts when it is made, not when it is awaited, so calls that are made together
/// run together. Dropping one cancels it.
pub trait Transport {
    fn call<Q: Rpc>(&self, request: &Q) -> impl Future<Output = Result<Q::Reply, Failure>> + use<Self, Q>;

    /// Like [`call`](Self::call), but fails if there is no reply within `timeout`.
    fn call_within<Q: Rpc>(
        &self,
        request: &Q,
        timeout: Duration,
    ) -> impl Future<Output = Result<Q::Reply, Failure>> + use<Self, Q>;
}

/// Why a call gave no reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// An HTTP status.
    pub status: u16,
    pub message: String,
}

impl Failure {
    #[cold]
    pub fn invalid(message: impl Into<String>) -> Self {
        Self { status: 400, message: message.into() }
    }

    #[cold]
    pub fn not_found(message: impl Into<String>) -> Self {
        Self { status: 404, message: message.into() }
    }

    pub fn is_not_found(&self) -> bool {
        self.status == 404
    }
}
