//! Makes typed calls.

use super::{MAX_MESSAGE, MAX_NAME, Method, WHOLE_MESSAGE};
use crate::request::start_call;
use crate::stream::Reader;
use crate::{Error, Request, Response, reactor};
use prost::Message;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use sure_abi::head;

/// Calls one service.
#[derive(Clone, Copy, Debug)]
pub struct Client<'a> {
    service: &'a str,
    timeout: Option<Duration>,
}

impl<'a> Client<'a> {
    /// `service` is `NAME` in this namespace, or `NAME.NAMESPACE`.
    pub const fn new(service: &'a str) -> Self {
        Self { service, timeout: None }
    }

    /// Limits each call, as [`Request::with_timeout`] does.
    pub const fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Starts a call at once, so several can be started before any is awaited.
    #[inline]
    pub fn call<In: Message, Out: Message + Default>(
        &self,
        method: Method<In, Out>,
        message: &In,
    ) -> Call<Out> {
        let len = message.encoded_len();
        if len > WHOLE_MESSAGE || self.service.len() > MAX_NAME {
            return Call {
                progress: self.call_in_pieces(method.path, message.encode_to_vec()),
                output: PhantomData,
            };
        }
        let reader = start_call(self.timeout, |header, stream| {
            let head = |out: &mut Vec<u8>| {
                head::push(out, b"POST");
                head::push(out, self.service.as_bytes());
                head::push(out, method.path.as_bytes());
            };
            reactor::with(|reactor| {
                reactor.submit_with(header.ending(true), head, |out| message.encode_raw(out))
            });
            stream.note_sent(len, true);
        });
        Call { progress: Progress::Sent(reader), output: PhantomData }
    }

    #[cold]
    fn call_in_pieces(&self, path: &str, message: Vec<u8>) -> Progress {
        let request = Request::new("POST", self.service, path).with_body(message);
        let pending = self.timeout.into_iter().fold(request, Request::with_timeout).send();
        Progress::Collecting(Box::pin(async { collect(pending.await?).await }))
    }
}

/// A typed call under way. Dropping it cancels the call.
#[must_use = "dropping a call cancels it"]
pub struct Call<Out> {
    progress: Progress,
    output: PhantomData<fn() -> Out>,
}

enum Progress {
    Sent(Reader),
    /// The uncommon way: an error, or a message in several pieces.
    Collecting(Pin<Box<dyn Future<Output = Result<Vec<u8>, Error>>>>),
    Done,
}

async fn collect(mut response: Response) -> Result<Vec<u8>, Error> {
    let body = response.body.collect(MAX_MESSAGE).await?;
    match response.status {
        200 => Ok(body),
        status => Err(Error::new(status, String::from_utf8_lossy(body.strip_suffix(b"\n").unwrap_or(&body)))),
    }
}

impl Progress {
    #[inline]
    fn poll(&mut self, context: &mut Context) -> Poll<Result<Vec<u8>, Error>> {
        if let Self::Sent(reader) = self {
            let (status, head) = ready!(reader.poll_response(context))?;
            if let Some(whole) = (status == 200).then(|| reader.take_whole()).flatten() {
                return Poll::Ready(Ok(whole));
            }
            if let Self::Sent(reader) = std::mem::replace(self, Self::Done) {
                *self = Self::Collecting(Box::pin(collect(Response {
                    status,
                    head,
                    body: crate::Body::arriving(reader),
                })));
            }
        }
        let Self::Collecting(rest) = self else { panic!("a call was awaited after it had ended") };
        rest.as_mut().poll(context)
    }
}

impl<Out: Message + Default> Future for Call<Out> {
    type Output = Result<Out, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Self::Output> {
        let bytes = ready!(self.progress.poll(context))?;
        Poll::Ready(Out::decode(&bytes[..]).map_err(|error| Error::new(502, format!("bad reply: {error}"))))
    }
}
