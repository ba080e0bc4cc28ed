//! Responses.

use crate::{Body, Error, headers};

/// An HTTP response. One that was received can be returned as it is, which streams it through.
pub struct Response {
    pub(crate) status: u16,
    pub(crate) head: Vec<u8>,
    pub(crate) body: Body,
}

impl Response {
    /// An empty response. The status must be from 200 to 599, or the caller gets 500.
    #[inline]
    pub fn new(status: u16) -> Self {
        Self { status, head: Vec::new(), body: Body::default() }
    }

    /// 200, as plain text in UTF-8.
    pub fn text(body: impl Into<Body>) -> Self {
        Self::new(200).with_header("content-type", "text/plain; charset=utf-8").with_body(body)
    }

    /// 200, as HTML in UTF-8.
    pub fn html(body: impl Into<Body>) -> Self {
        Self::new(200).with_header("content-type", "text/html; charset=utf-8").with_body(body)
    }

    /// 200, as JSON that is already encoded.
    pub fn json(body: impl Into<Body>) -> Self {
        Self::new(200).with_header("content-type", "application/json").with_body(body)
    }

    /// Sets the status.
    #[inline]
    pub fn with_status(self, status: u16) -> Self {
        Self { status, ..self }
    }

    /// Adds a header.
    #[inline]
    pub fn with_header(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        headers::append(&mut self.head, name, value.as_ref());
        self
    }

    /// Sets the body.
    #[inline]
    pub fn with_body(self, body: impl Into<Body>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Such as 200.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The first header of that name, in any letter case, if its value is UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        headers::find(&self.head, name)
    }

    /// Every header in order, its name in lower case.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &[u8])> {
        headers::iter(&self.head)
    }

    /// The body, to read.
    pub fn body_mut(&mut self) -> &mut Body {
        &mut self.body
    }

    /// The body, to send on.
    pub fn into_body(self) -> Body {
        self.body
    }
}

/// What a handler may return.
pub trait IntoResponse {
    /// The response to send.
    fn into_response(self) -> Response;
}

impl IntoResponse for Response {
    #[inline]
    fn into_response(self) -> Response {
        self
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        // A message may quote what a client sent, so browsers must not guess its type.
        let response = Response::text(format!("{}\n", self.message())).with_status(self.status());
        response.with_header("x-content-type-options", "nosniff")
    }
}

impl<T: IntoResponse, E: IntoResponse> IntoResponse for Result<T, E> {
    #[inline]
    fn into_response(self) -> Response {
        self.map_or_else(E::into_response, T::into_response)
    }
}
