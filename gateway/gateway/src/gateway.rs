//! One turn of the gateway: a batch of work for every domain and every connection that has some.

use crate::dispatch::{Delivery, DomainId, Origin};
use crate::http::Client;
use crate::ingress::{ConnectionId, Context, Ingress};
use crate::relay::Relays;
use crate::{Routes, Transport, limits};
use std::net::IpAddr;
use sure_channel::Scratch;
use sure_pool::{Peer, Pool, Slot};

/// Times are in nanoseconds of any monotonic clock. Every change takes effect in the next [turn](Self::turn).
pub struct Gateway<T> {
    context: Context,
    ingress: Ingress<T>,
    relays: Relays,
    scratch: Scratch,
}

impl<T: Transport> Default for Gateway<T> {
    fn default() -> Self {
        Self {
            context: Context::default(),
            ingress: Ingress::new(),
            relays: Relays::default(),
            scratch: Scratch::default(),
        }
    }
}

impl<T: Transport> Gateway<T> {
    /// Joins a domain's pool as `me`. `None` if it is joined already, or past [`limits::DOMAINS`].
    pub fn attach(&mut self, domain: &str, pool: Pool<'static>, me: Peer) -> Option<DomainId> {
        self.context.dispatcher.review_soon();
        self.context.dispatcher.domains.attach(domain, pool, me)
    }

    pub fn set_routes(&mut self, routes: Routes) {
        self.context.dispatcher.set_routes(routes);
    }

    /// Closes each connection once it has no request in flight. Instances are still served, since those
    /// requests may depend on their calls.
    pub fn drain(&mut self) {
        self.context.draining = true;
        self.ingress.wake_all();
    }

    pub fn is_drained(&self) -> bool {
        self.context.draining && self.ingress.len() == 0 && self.relays.is_empty()
    }

    pub fn connections(&self) -> usize {
        self.ingress.len()
    }

    /// Takes a new connection. Its owner keeps their number within [`limits::CONNECTIONS`].
    pub fn accept(&mut self, transport: T, client: IpAddr, now: u64) -> ConnectionId {
        let id = self.ingress.add(transport, Client::new(client), now);
        self.ingress.wake(id);
        id
    }

    /// Says that a connection's transport has news. `None` if it is closed.
    pub fn wake(&mut self, id: ConnectionId) -> Option<&mut T> {
        self.ingress.wake(id).map(|connection| connection.transport())
    }

    /// Makes room for new connections, by closing some that have no request.
    pub fn shed(&mut self, now: u64) {
        self.ingress.shed(now);
    }

    /// Does a bounded share of all the work that there is. Each domain is flushed once, at the end, so that
    /// an instance wakes once for the whole batch.
    pub fn turn(&mut self, now: u64, unix_seconds: u64, mut ring: impl FnMut(DomainId, Slot)) {
        self.context.now = now;
        self.context.date.set(unix_seconds);
        for domain in self.context.dispatcher.domains.ids() {
            self.context.dispatcher.domains[domain].endpoint.refresh(now);
        }
        for delivery in self.context.dispatcher.review(now) {
            deliver(delivery, &mut self.ingress, &mut self.relays, &mut self.context);
        }
        for domain in self.context.dispatcher.domains.ids() {
            self.take_events(domain);
        }
        self.ingress.advance(&mut self.context);
        for domain in self.context.dispatcher.domains.ids() {
            self.context.dispatcher.domains[domain].endpoint.flush(|slot| ring(domain, slot));
        }
    }

    /// Asks for the doorbells, and says when the next turn is due if nothing happens: 0 for at once,
    /// `u64::MAX` for never.
    pub fn prepare_to_sleep(&mut self) -> u64 {
        let dispatcher = &mut self.context.dispatcher;
        let mut due = self.ingress.next_turn().min(dispatcher.next_review());
        for domain in dispatcher.domains.ids() {
            let endpoint = &mut dispatcher.domains[domain].endpoint;
            due = if due > 0 && endpoint.prepare_to_sleep() { due.min(endpoint.next_deadline()) } else { 0 };
        }
        due
    }

    fn take_events(&mut self, domain: DomainId) {
        let Self { context, ingress, relays, scratch } = self;
        let (mut events, mut bytes) = (0, 0);
        while events < limits::EVENTS_PER_TURN
            && bytes < limits::EVENT_BYTES_PER_TURN
            && let Some(event) = context.dispatcher.domains[domain].endpoint.next_event(scratch)
        {
            events += 1;
            bytes += event.body.len();
            if !event.stream.is_call() {
                relays.on_event(domain, event, &mut context.dispatcher, context.now);
            } else if let Some(delivery) = context.dispatcher.on_event(event, context.now) {
                deliver(delivery, ingress, relays, context);
            }
        }
    }
}

fn deliver(
    delivery: Delivery,
    ingress: &mut Ingress<impl Transport>,
    relays: &mut Relays,
    context: &mut Context,
) {
    let Delivery { origin, call, reply } = delivery;
    match origin {
        Origin::Client(connection) => ingress.on_reply(connection, call, reply, context),
        Origin::Relay(relay) => relays.on_reply(relay, reply, &mut context.dispatcher),
    }
}
