use std::io::{Write, stdout};

use boutique_backend::email;
use boutique_channels::method;
use boutique_messages::{Empty, SendOrderConfirmationRequest};

fn main() {
    sure::rpc::Server::new()
        .on(method(), async |request: SendOrderConfirmationRequest| {
            // A whole line at once is one system call.
            let written = stdout().write_all(email::log_line(&request).as_bytes());
            written.map_err(|error| sure::Error::new(500, format!("cannot write the log: {error}")))?;
            Ok(Empty {})
        })
        .serve()
}
