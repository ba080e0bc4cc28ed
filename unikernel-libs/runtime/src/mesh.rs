//! The function's side of its domain: every message passes the sidecar between the gate and the rings.

mod receive;
mod send;

use crate::inbox::Inbox;
use crate::views::Views;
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
    scratch: Scratch,
    views: Views,
    sidecar: Sidecar,
    /// `NAME.NAMESPACE`, which is stamped on every call.
    identity: String,
    namespace: String,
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
            scratch: Scratch::default(),
            views: Views::new(),
            sidecar: Sidecar::default(),
            identity: format!("{service}.{namespace}"),
            namespace: namespace.into(),
            services: Table::default(),
            gateways: Vec::new(),
            calls: Vec::new(),
        }
    }

    pub fn set_routes(&mut self, routes: Routes) {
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

    pub fn drain(&mut self) {
        self.draining = true;
        self.endpoint.set_accepting(false);
        self.inbox.push(Header::new(Kind::Drain, 0));
    }
}
