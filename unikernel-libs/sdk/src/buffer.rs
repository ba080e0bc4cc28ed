//! Bytes with one owner, in the pool or on the heap.

use crate::gate::Loan;
use crate::reactor;
use crate::task::Mailbox;
use std::borrow::Cow;
use std::ops::{Deref, DerefMut};
use sure_abi::MAX_CHUNK;
use sure_abi::record::{Header, Kind};

/// Less than this is cheaper to copy than to re-key.
const SHARE_FROM: usize = 32 << 10;

/// A piece of a body. A large one lies in shared memory, and sending it moves it without a copy.
///
/// ```no_run
/// # async fn example(mut writer: sure::BodyWriter) {
/// let mut buffer = sure::Buffer::zeroed(1 << 20).await;
/// buffer[0] = 1;
/// writer.write(buffer).await;
/// # }
/// ```
///
/// A buffer that is sent belongs to the receiver, so using it afterwards does not compile:
///
/// ```compile_fail,E0382
/// # async fn example(mut writer: sure::BodyWriter) {
/// let mut buffer = sure::Buffer::zeroed(1 << 20).await;
/// writer.write(buffer).await;
/// buffer[0] = 1;
/// # }
/// ```
pub struct Buffer(Outgoing);

pub(crate) enum Outgoing {
    Copied(Cow<'static, [u8]>),
    Lent(Loan),
}

impl Buffer {
    /// `len` zeros. From 32 KiB to 1 MiB they lie in shared memory, if the pool has some to spare.
    pub async fn zeroed(len: usize) -> Self {
        if (SHARE_FROM..=MAX_CHUNK).contains(&len) {
            let answer = Mailbox::new();
            reactor::with(|reactor| reactor.acquire(len, answer.clone()));
            if let Some(buffer) = std::future::poll_fn(|context| answer.poll(context)).await {
                return buffer;
            }
        }
        vec![0; len].into()
    }

    /// Whether it lies in shared memory.
    pub fn is_shared(&self) -> bool {
        matches!(self.0, Outgoing::Lent(_))
    }

    /// Keeps at most the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        match &mut self.0 {
            Outgoing::Copied(Cow::Borrowed(bytes)) => *bytes = &bytes[..len.min(bytes.len())],
            Outgoing::Copied(Cow::Owned(bytes)) => bytes.truncate(len),
            Outgoing::Lent(loan) => loan.truncate(len),
        }
    }

    pub(crate) fn lent(loan: Loan) -> Self {
        Self(Outgoing::Lent(loan))
    }

    pub(crate) fn as_vec(&mut self) -> Option<&mut Vec<u8>> {
        match &mut self.0 {
            Outgoing::Copied(Cow::Owned(bytes)) => Some(bytes),
            _ => None,
        }
    }

    /// A loan that is taken out must be spent, or its buffer stays with this instance.
    #[inline]
    pub(crate) fn into_outgoing(mut self) -> Outgoing {
        std::mem::replace(&mut self.0, Outgoing::Copied(Cow::Borrowed(&[])))
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        if self.is_shared()
            && let Outgoing::Lent(loan) = std::mem::replace(&mut self.0, Outgoing::Copied(Cow::Borrowed(&[])))
        {
            reactor::with(|reactor| reactor.submit(loan.spend(Header::new(Kind::Release, 0)), &[], &[]));
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Outgoing::Copied(bytes) => bytes,
            Outgoing::Lent(loan) => loan.bytes(),
        }
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match &mut self.0 {
            Outgoing::Copied(bytes) => bytes.to_mut(),
            Outgoing::Lent(loan) => loan.bytes_mut(),
        }
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Buffer").field("len", &self.len()).field("shared", &self.is_shared()).finish()
    }
}

impl From<Vec<u8>> for Buffer {
    #[inline]
    fn from(bytes: Vec<u8>) -> Self {
        Self(Outgoing::Copied(bytes.into()))
    }
}

impl From<String> for Buffer {
    #[inline]
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<&'static [u8]> for Buffer {
    #[inline]
    fn from(bytes: &'static [u8]) -> Self {
        Self(Outgoing::Copied(bytes.into()))
    }
}

impl<const N: usize> From<&'static [u8; N]> for Buffer {
    fn from(bytes: &'static [u8; N]) -> Self {
        bytes.as_slice().into()
    }
}

impl From<&'static str> for Buffer {
    #[inline]
    fn from(text: &'static str) -> Self {
        text.as_bytes().into()
    }
}
