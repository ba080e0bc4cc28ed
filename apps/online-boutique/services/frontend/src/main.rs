use std::borrow::Cow;

use boutique_channels::Channels;
use boutique_storefront::{MAX_BODY_BYTES, Request, Response, Storefront};

fn main() {
    let storefront = Storefront::new(Channels);
    sure::serve(async move |mut request: sure::Request| -> Result<sure::Response, sure::Error> {
        let is_form = request.method() == "POST";
        let body = if is_form { request.body_mut().collect(MAX_BODY_BYTES).await? } else { Vec::new() };
        let header = |name| request.header(name).unwrap_or_default();
        let request = Request {
            method: request.method(),
            path: request.path(),
            query: request.query().unwrap_or_default(),
            cookie: header("cookie"),
            referer: header("referer"),
            if_none_match: header("if-none-match"),
            body: &body,
        };
        Ok(to_sdk(storefront.respond(&request).await))
    })
}

fn to_sdk(Response { status, headers, body }: Response) -> sure::Response {
    let mut response = sure::Response::new(status);
    for (name, value) in headers {
        response = response.with_header(name, value.as_bytes());
    }
    match body {
        Cow::Borrowed(text) => response.with_body(text),
        Cow::Owned(text) => response.with_body(text),
    }
}
