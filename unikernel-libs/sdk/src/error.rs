//! The one error type.

use std::borrow::Cow;
use sure_abi::Reason;

/// An HTTP status and a message. A handler that returns one answers with them.
///
/// A call that gets no answer fails with 403 (not admitted), 502 (no such service, or the callee died),
/// 503 (never started, so safe to retry) or 504 (deadline).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    status: u16,
    message: Cow<'static, str>,
}

impl Error {
    /// A status outside 400 to 599 becomes 500.
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self {
            status: if (400..600).contains(&status) { status } else { 500 },
            message: message.into().into(),
        }
    }

    /// From 400 to 599.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// What went wrong, for people.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn from_reason(reason: Reason) -> Self {
        Self { status: reason.status(), message: reason.describe().into() }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} ({})", self.message, self.status)
    }
}

impl std::error::Error for Error {}
