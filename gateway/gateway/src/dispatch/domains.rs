//! The pools that the gateway has joined.

use crate::{Endpoint, limits};
use std::collections::HashMap;
use std::ops::{Index, IndexMut};
use sure_channel::Limits;
use sure_pool::{Peer, Pool};

/// Domains are numbered from 0, in the order in which they were attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DomainId(pub usize);

pub struct Domain {
    pub name: String,
    pub endpoint: Endpoint,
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
        self.all.push(Domain { name: name.into(), endpoint: Endpoint::new(pool, me, limits) });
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
