//! The function's side of its domain: every message passes the sidecar between the gate and the rings.

mod receive;
mod send;

use crate::inbox::Inbox;
use crate::views::Views;
use crate::watchdog::Vitals;
use alloc::{format, string::String, vec::Vec};
use sure_abi::record::{Header, Kind};
use sure_abi::{MAX_CALLS, MAX_REQUESTS};
use sure_channel::{Endpoint, Limits, Scratch, StreamId};
use sure_control::instance::{Counters, Policy, Routes};
use sure_pool::{Peer, Pool};
use sure_routing::Table;
use sure_sidecar::{Handler, Sidecar};

pub struct Mesh {
    pub endpoint: Endpoint<'static>,
    pub inbox: Inbox,
    /// The private copy of the records being submitted.
    pub submission: Vec<u8>,
    pub listening: bool,
    draining: bool,
    /// Bytes of buffers zeroed for the current submission.
    acquired: usize,
    scratch: Scratch,
    views: Views,
    sidecar: Sidecar,
    /// `NAME.NAMESPACE`, which is stamped on every call.
    identity: String,
    namespace: String,
    /// The longest that a request to this service may last, in nanoseconds.
    timeout: u64,
    services: Table,
    gateways: Vec<Peer>,
    /// The function's number for each of its calls, and ours, by the index in its number.
    calls: Vec<(u64, StreamId)>,
}

impl Mesh {
    pub fn new(pool: Pool<'static>, me: Peer, service: &str, namespace: &str) -> Self {
        let mut endpoint = Endpoint::new(pool, me, Limits { calls: MAX_CALLS, requests: MAX_REQUESTS });
        endpoint.set_accepting(false);
        Self {
            endpoint,
            inbox: Inbox::default(),
            submission: Vec::new(),
            listening: false,
            draining: false,
            acquired: 0,
            scratch: Scratch::default(),
            views: Views::new(),
            sidecar: Sidecar::default(),
            identity: format!("{service}.{namespace}"),
            namespace: namespace.into(),
            timeout: u64::MAX,
            services: Table::default(),
            gateways: Vec::new(),
            calls: Vec::new(),
        }
    }

    pub fn set_routes(&mut self, routes: Routes) {
        let own =
            routes.services.iter().filter(|service| self.identity.split('.').next() == Some(&service.name));
        let millis = own.flat_map(|service| &service.revisions).map(|revision| revision.timeout_ms).max();
        self.timeout = millis.map_or(self.timeout, |millis| millis.saturating_mul(1_000_000));
        self.services = Table::new(routes.services);
        self.gateways = routes.gateways.into_iter().filter_map(Peer::new).collect();
    }

    pub fn set_policy(&mut self, policy: &Policy) {
        self.sidecar.configure(policy);
    }

    pub fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        self.sidecar.report(&mut counters);
        counters
    }

    #[inline]
    pub fn vitals(&self) -> Vitals {
        Vitals {
            has_events: self.listening && !self.inbox.is_empty(),
            is_drained: self.draining && self.endpoint.open_requests() == 0,
            timeout: self.timeout,
        }
    }

    pub fn drain(&mut self) {
        self.draining = true;
        self.endpoint.set_accepting(false);
        self.inbox.push(Header::new(Kind::Drain, 0));
    }
}
