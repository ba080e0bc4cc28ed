//! The service mesh inside a VM: handlers on the runtime's RX and TX hooks.
//!
//! The runtime shows every message to the chain: on RX before the function can see it, and on TX after
//! the function has lost access to it. Handlers do no I/O.
#![no_std]

mod access;
mod counters;

use sure_abi::{Reason, head::RequestHead};
use sure_channel::Body;
use sure_control::instance::{Counters, Policy};

pub struct Message<'a, 'pool> {
    pub part: Part<'a>,
    pub body: &'a Body<'a, 'pool>,
}

#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// `caller` is `NAME.NAMESPACE` as a runtime or gateway stamped it, and empty from ingress.
    Request {
        caller: &'a [u8],
        head: RequestHead<'a>,
    },
    Response {
        status: u16,
        head: &'a [u8],
    },
    Data,
    End {
        trailers: &'a [u8],
    },
}

/// An error resets the stream for that reason, and later handlers do not see the message.
pub type Verdict = Result<(), Reason>;

pub trait Handler: Default {
    /// Takes a new policy, as a whole.
    fn configure(&mut self, _policy: &Policy) {}

    fn on_receive(&mut self, _message: &Message) -> Verdict {
        Ok(())
    }

    fn on_send(&mut self, _message: &Message) -> Verdict {
        Ok(())
    }

    /// Adds its own figures to a report.
    fn report(&self, _counters: &mut Counters) {}
}

/// Declares the chain. Its calls are static, so that an idle handler costs nothing.
macro_rules! chain {
    ($($name:ident: $handler:ty,)*) => {
        /// Every handler, in the order in which they see a message.
        #[derive(Default)]
        pub struct Sidecar { $($name: $handler,)* }

        impl Handler for Sidecar {
            fn configure(&mut self, policy: &Policy) {
                $(self.$name.configure(policy);)*
            }

            #[inline]
            fn on_receive(&mut self, message: &Message) -> Verdict {
                $(self.$name.on_receive(message)?;)*
                Ok(())
            }

            #[inline]
            fn on_send(&mut self, message: &Message) -> Verdict {
                $(self.$name.on_send(message)?;)*
                Ok(())
            }

            fn report(&self, counters: &mut Counters) {
                $(self.$name.report(counters);)*
            }
        }
    };
}

chain! {
    counters: counters::Count,
    access: access::Access,
}

#[cfg(test)]
mod tests {
    use super::*;
    use sure_abi::head::Headers;

    fn request(caller: &'static str) -> Message<'static, 'static> {
        let head = RequestHead { method: b"GET", authority: b"cart", target: b"/", headers: Headers(&[]) };
        Message { part: Part::Request { caller: caller.as_bytes(), head }, body: &Body::Bytes(b"four") }
    }

    #[test]
    fn callers_are_checked_and_all_are_counted() {
        let mut sidecar = Sidecar::default();
        assert_eq!(sidecar.on_receive(&request("frontend.shop")), Err(Reason::Denied));
        sidecar.configure(&Policy { allow_from: ["frontend.shop".into()].into() });
        assert_eq!(sidecar.on_receive(&request("frontend.shop")), Ok(()));
        assert_eq!(sidecar.on_receive(&request("")), Ok(()));
        assert_eq!(sidecar.on_receive(&request("ad.shop")), Err(Reason::Denied));
        assert_eq!(sidecar.on_send(&request("cart.shop")), Ok(()));
        for status in [200, 404, 503] {
            let part = Part::Response { status, head: &[] };
            assert_eq!(sidecar.on_send(&Message { part, body: &Body::Bytes(b"1") }), Ok(()));
        }
        let mut counters = Counters::default();
        sidecar.report(&mut counters);
        assert_eq!(
            counters,
            Counters { requests: 4, denied: 2, errors: 1, calls: 1, bytes_in: 16, bytes_out: 7 }
        );
    }
}
