//! Calls from instances: each is checked, then joined to a call of the gateway's own.

use crate::dispatch::{CallId, Dispatcher, DomainId, NewCall, Origin, Reply};
use crate::outbox::Outbox;
use slotmap::{Key, KeyData, SlotMap};
use sure_abi::head::{Headers, RequestHead};
use sure_channel::{Event, Reason, StreamId, What};

slotmap::new_key_type! { pub struct RelayId; }

struct Relay {
    /// The caller's domain, and its request there.
    domain: DomainId,
    stream: StreamId,
    call: CallId,
    request_ended: bool,
    response: Outbox,
    /// Why the callee wants no more of the request, having given a whole response.
    unwanted: Option<Reason>,
}

/// Each is an open request of a domain's endpoint, whose limit bounds them.
#[derive(Default)]
pub struct Relays(SlotMap<RelayId, Relay>);

impl Relays {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes an event of a request's stream.
    pub fn on_event(
        &mut self,
        domain: DomainId,
        event: Event<'_, 'static>,
        dispatcher: &mut Dispatcher,
        now: u64,
    ) {
        let Event { stream, tag, what, body, end } = event;
        if let What::Request { from, caller, head, deadline } = what {
            let opened = self.0.try_insert_with_key(|id| {
                let (routes, namespace) = (dispatcher.routes(), &dispatcher.domains[domain].name);
                let parsed = RequestHead::parse(head).filter(|head| head.headers.is_well_formed());
                let authority = parsed.ok_or(Reason::Failed)?.authority;
                let service = routes.for_function(authority, namespace).ok_or(Reason::NoRoute)?;
                let caller = routes.caller(namespace, from, caller).ok_or(Reason::Denied)?.to_vec();
                let new =
                    NewCall { origin: Origin::Relay(id), service, caller, head: head.to_vec(), deadline };
                let call = dispatcher.open(new, body, end, now).map_err(|failure| failure.reason())?;
                Ok(Relay {
                    domain,
                    stream,
                    call,
                    request_ended: end,
                    response: Outbox::default(),
                    unwanted: None,
                })
            });
            return match opened {
                Ok(id) => {
                    dispatcher.domains[domain].endpoint.set_tag(stream, id.data().as_ffi());
                    self.settle(id, dispatcher);
                }
                Err(reason) => dispatcher.domains[domain].endpoint.reset(stream, reason),
            };
        }

        let id = RelayId::from(KeyData::from_ffi(tag));
        let Some(relay) = self.0.get_mut(id).filter(|relay| (relay.domain, relay.stream) == (domain, stream))
        else {
            return;
        };
        relay.request_ended |= end;
        match what {
            What::Data => dispatcher.send(relay.call, body, end),
            What::End { trailers } if Headers(trailers).is_well_formed() => {
                dispatcher.finish(relay.call, trailers)
            }
            What::Credit(_) => {}
            What::Reset(reason) => return self.end(id, reason, dispatcher),
            _ => return self.end(id, Reason::Failed, dispatcher),
        }
        self.settle(id, dispatcher);
    }

    /// Takes what the callee said. One domain's garbage stops here, and does not reach another.
    pub fn on_reply(&mut self, id: RelayId, reply: Reply, dispatcher: &mut Dispatcher) {
        let Some(relay) = self.0.get_mut(id) else { return };
        let endpoint = &mut dispatcher.domains[relay.domain].endpoint;
        match reply {
            Reply::Head { status: status @ 200..=599, headers, body, end }
                if Headers(headers).is_well_formed() =>
            {
                let length = body.len();
                // A stream starts with credit, so this fails only if it is closed, and an event will say so.
                let _ = endpoint.respond(relay.stream, status, headers, body, end);
                dispatcher.consume(relay.call, length);
                if end {
                    relay.response = Outbox::finished();
                }
            }
            Reply::Body { body, end } => relay.response.send(endpoint, relay.stream, body, end),
            Reply::Trailers(trailers) if Headers(trailers).is_well_formed() => {
                relay.response.hold_end(trailers)
            }
            Reply::Room => {}
            Reply::Failed(failure) if relay.response.has_end() => relay.unwanted = Some(failure.reason()),
            Reply::Failed(failure) => return self.end(id, failure.reason(), dispatcher),
            Reply::Head { .. } | Reply::Trailers(_) => return self.end(id, Reason::Failed, dispatcher),
        }
        self.settle(id, dispatcher);
    }

    /// Sends what can go, gives each side credit for what has reached the other, and forgets a relay that is over.
    fn settle(&mut self, id: RelayId, dispatcher: &mut Dispatcher) {
        let relay = &mut self.0[id];
        let passed = dispatcher.take_passed(relay.call);
        let endpoint = &mut dispatcher.domains[relay.domain].endpoint;
        endpoint.consume(relay.stream, passed);
        relay.response.flush(endpoint, relay.stream);
        if let Some(reason) = relay.unwanted.filter(|_| relay.response.is_finished()) {
            endpoint.reset(relay.stream, reason);
        }
        let is_over = relay.response.is_finished() && (relay.request_ended || relay.unwanted.is_some());
        dispatcher.consume(relay.call, relay.response.take_passed());
        if is_over {
            self.0.remove(id);
        }
    }

    fn end(&mut self, id: RelayId, reason: Reason, dispatcher: &mut Dispatcher) {
        if let Some(relay) = self.0.remove(id) {
            dispatcher.cancel(relay.call, reason);
            dispatcher.domains[relay.domain].endpoint.reset(relay.stream, reason);
        }
    }
}
