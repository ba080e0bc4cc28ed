//! The pools that the gateway has joined.

use crate::{Endpoint, limits};
use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use sure_channel::{Event, Limits, Scratch};
use sure_pool::{Peer, Pool};

/// Domains are numbered from 0, in the order in which they were attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DomainId(pub usize);

pub struct Domain {
    pub name: String,
    pub endpoint: Endpoint,
    /// The last turn ended before the endpoint's round of events did.
    in_round: bool,
}

impl Domain {
    /// A new round would begin at the link where the last one stopped, so a peer that keeps its ring full
    /// would starve the others. An unfinished round therefore goes on first.
    pub fn begin_turn(&mut self, now: u64) {
        if !self.in_round {
            self.endpoint.refresh(now);
        }
    }

    pub fn next_event<'frame>(&mut self, scratch: &'frame mut Scratch) -> Option<Event<'frame, 'static>> {
        let event = self.endpoint.next_event(scratch);
        self.in_round = event.is_some();
        event
    }

    /// When it needs its next turn, unless its doorbell rings: 0 for at once.
    pub fn prepare_to_sleep(&mut self) -> u64 {
        if !self.in_round && self.endpoint.prepare_to_sleep() { self.endpoint.next_deadline() } else { 0 }
    }
}

#[derive(Default)]
pub struct Domains {
    all: Vec<Domain>,
    by_name: HashMap<String, DomainId>,
}

impl Domains {
    /// `None` if it is attached already, or there are too many.
    pub fn attach(&mut self, name: &str, pool: Pool<'static>, me: Peer) -> Option<DomainId> {
        if self.all.len() == limits::DOMAINS || self.by_name.contains_key(name) {
            return None;
        }
        let id = DomainId(self.all.len());
        let limits = Limits { calls: limits::CALLS_PER_DOMAIN, requests: limits::RELAYS_PER_DOMAIN };
        self.all.push(Domain {
            name: name.into(),
            endpoint: Endpoint::new(pool, me, limits),
            in_round: false,
        });
        self.by_name.insert(name.into(), id);
        Some(id)
    }

    pub fn find(&self, name: &str) -> Option<DomainId> {
        self.by_name.get(name).copied()
    }

    pub fn ids(&self) -> impl Iterator<Item = DomainId> + use<> {
        (0..self.all.len()).map(DomainId)
    }
}

impl Index<DomainId> for Domains {
    type Output = Domain;

    fn index(&self, id: DomainId) -> &Domain {
        &self.all[id.0]
    }
}

impl IndexMut<DomainId> for Domains {
    fn index_mut(&mut self, id: DomainId) -> &mut Domain {
        &mut self.all[id.0]
    }
}
