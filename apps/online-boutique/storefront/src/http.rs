//! As much of HTTP as the shop needs, in a form that any server can supply.

use std::borrow::Cow;

/// The longest body that a server needs to read. The longest valid checkout form is about 12 kB.
pub const MAX_BODY_BYTES: usize = 16 * 1024;

/// A header, query or body that the request lacks is empty.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub method: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub cookie: &'a str,
    pub referer: &'a str,
    pub if_none_match: &'a str,
    pub body: &'a [u8],
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, Cow<'static, str>)>,
    pub body: Body,
}

pub type Body = Cow<'static, str>;

impl Response {
    pub(crate) fn empty(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Body::Borrowed("") }
    }

    pub(crate) fn ok(content_type: &'static str, body: impl Into<Body>) -> Self {
        Self { body: body.into(), ..Self::empty(200) }.with_header("content-type", content_type)
    }

    pub(crate) fn redirect(location: impl Into<Cow<'static, str>>) -> Self {
        Self::empty(302).with_header("location", location)
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}
