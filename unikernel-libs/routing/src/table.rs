//! Services by name, and the choice of revision and instance.

use alloc::vec::Vec;
use sure_control::routes::Service;
use sure_pool::Peer;

/// A service's place in one [`Table`]. It means nothing in the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ServiceId(usize);

impl ServiceId {
    /// Its place among [`Table::services`].
    pub fn index(self) -> usize {
        self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    /// `None` if the revision has no usable instance now.
    pub instance: Option<Peer>,
    /// The revision's time limit, in nanoseconds.
    pub timeout: u64,
    /// Waiting for an instance is no use.
    pub failing: bool,
}

#[derive(Default)]
pub struct Table {
    /// In the order of their keys.
    services: Vec<Service>,
    keys: Vec<u64>,
    turns: Vec<Vec<Turn>>,
}

/// Whose turn it is, for one revision.
#[derive(Clone, Copy, Default)]
struct Turn {
    /// Smooth weighted round robin: the revision that is owed the most goes next.
    owed: i64,
    instance: usize,
}

/// Cheap to compute and to compare. Names that share a key are told apart in full.
#[inline]
fn key(name: &[u8]) -> u64 {
    name.iter().fold(0, |key: u64, byte| key.rotate_left(5) ^ u64::from(byte | 0x20))
}

#[inline]
fn same(known: &str, given: &[u8]) -> bool {
    known.len() == given.len()
        && known.bytes().zip(given).all(|(known, given)| known == given.to_ascii_lowercase())
}

impl Table {
    pub fn new(mut services: Vec<Service>) -> Self {
        services.sort_by_key(|service| key(service.name.as_bytes()));
        let keys = services.iter().map(|service| key(service.name.as_bytes())).collect();
        let turns =
            services.iter().map(|service| alloc::vec![Turn::default(); service.revisions.len()]).collect();
        Self { services, keys, turns }
    }

    pub fn services(&self) -> &[Service] {
        &self.services
    }

    pub fn service(&self, id: ServiceId) -> &Service {
        &self.services[id.0]
    }

    /// Letter case is ignored.
    #[inline]
    pub fn find(&self, name: &[u8], namespace: &[u8]) -> Option<ServiceId> {
        let wanted = key(name);
        let first = self.keys.partition_point(|key| *key < wanted);
        (first..self.keys.len())
            .take_while(|index| self.keys[*index] == wanted)
            .find(|index| {
                same(&self.services[*index].name, name) && same(&self.services[*index].namespace, namespace)
            })
            .map(ServiceId)
    }

    /// Picks a revision by its share, then the next of its instances that is `usable`.
    #[inline]
    pub fn choose(&mut self, id: ServiceId, usable: impl Fn(Peer) -> bool) -> Choice {
        let (revisions, turns) = (&self.services[id.0].revisions, &mut self.turns[id.0]);
        let (mut chosen, mut total) = (0, 0);
        for (index, revision) in revisions.iter().enumerate() {
            turns[index].owed += i64::from(revision.percent);
            total += i64::from(revision.percent);
            if turns[index].owed > turns[chosen].owed {
                chosen = index;
            }
        }
        let (Some(revision), Some(turn)) = (revisions.get(chosen), turns.get_mut(chosen)) else {
            return Choice { instance: None, timeout: 0, failing: true };
        };
        turn.owed -= total;
        let instance = (0..revision.instances.len()).find_map(|_| {
            turn.instance = if turn.instance + 1 < revision.instances.len() { turn.instance + 1 } else { 0 };
            Peer::new(revision.instances[turn.instance]).filter(|peer| usable(*peer))
        });
        Choice { instance, timeout: revision.timeout_ms.saturating_mul(1_000_000), failing: revision.failing }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::vec;
    use sure_control::routes::Revision;

    fn service(name: &str, namespace: &str, revisions: &[(u32, &[u32])]) -> Service {
        let revision = |(percent, instances): &(u32, &[u32])| Revision {
            percent: *percent,
            instances: instances.to_vec(),
            ..Revision::default()
        };
        let revisions = revisions.iter().map(revision).collect();
        Service { name: name.into(), namespace: namespace.into(), revisions, ..Service::default() }
    }

    #[test]
    fn a_name_is_found_in_its_own_namespace_only() {
        let table =
            Table::new(vec![service("cart", "a", &[]), service("ad", "a", &[]), service("cart", "b", &[])]);
        assert_eq!(table.service(table.find(b"CART", b"B").unwrap()).namespace, "b");
        assert_eq!(table.service(table.find(b"cart", b"a").unwrap()).namespace, "a");
        assert_eq!(table.find(b"ad", b"b"), None);
    }

    #[test]
    fn shares_are_exact_and_unusable_instances_are_passed_over() {
        let mut table =
            Table::new(vec![service("cart", "a", &[(90, &[1025, 1026, 1027]), (10, &[1028]), (0, &[1029])])]);
        let id = table.find(b"cart", b"a").unwrap();
        let mut counts = [0; 5];
        for _ in 0..100 {
            let peer = table.choose(id, |peer| peer.number() != 1026).instance.unwrap();
            counts[peer.number() as usize - 1025] += 1;
        }
        assert_eq!(counts, [45, 0, 45, 10, 0]);
        assert_eq!(table.choose(id, |_| false).instance, None);
    }
}
