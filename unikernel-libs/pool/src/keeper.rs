//! The keeper's rules: it alone makes links, announces deaths and reclaims buffers.
//!
//! It works from the list of live peers and from the pool alone, and each step ends with the one write
//! that commits it. So a keeper may die anywhere, and its replacement finishes the work.

use crate::buffer::Owner;
use crate::layout::{self, BUFFERS, LINKS, SLOTS};
use crate::{Peer, Pool, Slot};
use alloc::{collections::BTreeSet, vec::Vec};

pub struct Keeper<'a> {
    pool: Pool<'a>,
    live: [Option<Peer>; SLOTS],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub buffers: usize,
    pub free: usize,
    pub links: usize,
}

/// What one look at the links found.
struct Survey {
    in_use: [bool; LINKS],
    /// Pairs with a link that either still holds.
    linked_pairs: BTreeSet<(u32, u32)>,
    to_notify: [bool; SLOTS],
}

impl<'a> Keeper<'a> {
    /// Takes over with these live peers. All are rung, since a dead one may have owed anybody a doorbell.
    pub fn new(pool: Pool<'a>, peers: &[Peer], ring: impl FnMut(Slot)) -> Self {
        let mut live = [None; SLOTS];
        for peer in peers {
            live[peer.slot().index()] = Some(*peer);
        }
        let keeper = Self { pool, live };
        keeper.pass(true, ring);
        keeper
    }

    /// Answers the keeper's doorbell: frees what was released, and makes the links that are wished for.
    pub fn serve(&self, ring: impl FnMut(Slot)) {
        self.pass(false, ring);
    }

    pub fn usage(&self) -> Usage {
        let word = |offset: usize| self.pool.words[offset].load();
        Usage {
            buffers: BUFFERS,
            free: (0..BUFFERS).filter(|index| Owner::of(word(layout::owner(*index))) == Owner::Free).count(),
            links: (0..LINKS).filter(|link| word(layout::link_ends(*link)) != 0).count(),
        }
    }

    fn pass(&self, notify_all: bool, mut ring: impl FnMut(Slot)) {
        let notify_all = self.record_occupants() | notify_all;
        let mut survey = self.retire_links();
        self.reclaim_buffers(&survey.in_use);
        self.grant_wishes(&mut survey);
        for peer in self.live.iter().flatten() {
            if notify_all || survey.to_notify[peer.slot().index()] {
                let notices = &self.pool.words[layout::notices(peer.slot().index())];
                notices.store(notices.load().wrapping_add(1));
                ring(peer.slot());
            }
        }
    }

    /// True if any changed. Every pass does this: over a garbled occupant, peers would give up each new
    /// link at once, for ever.
    fn record_occupants(&self) -> bool {
        let mut changed = false;
        for (slot, peer) in self.live.iter().enumerate() {
            let word = &self.pool.words[layout::occupant(slot)];
            let number = peer.map_or(0, |peer| peer.number().into());
            if word.load() != number {
                word.store(number);
                changed = true;
            }
        }
        changed
    }

    fn is_live(&self, peer: Peer) -> bool {
        self.live[peer.slot().index()] == Some(peer)
    }

    fn retire_links(&self) -> Survey {
        let mut survey =
            Survey { in_use: [false; LINKS], linked_pairs: BTreeSet::new(), to_notify: [false; SLOTS] };
        for link in 0..LINKS {
            let word = &self.pool.words[layout::link_ends(link)];
            let ends = word.load();
            if ends == 0 {
                continue;
            }
            let holds = |(side, peer): &(usize, Peer)| {
                self.is_live(*peer) && self.pool.words[layout::released(2 * link + side)].load() == 0
            };
            let holders: Vec<_> =
                Peer::unpack(ends).into_iter().flatten().enumerate().filter(holds).collect();
            survey.in_use[link] = !holders.is_empty();
            match holders[..] {
                [] => word.store(0),
                [(_, survivor)] => survey.to_notify[survivor.slot().index()] = true,
                _ => {}
            }
            if let Some([first, second]) = Peer::unpack(ends).filter(|_| survey.in_use[link]) {
                survey.linked_pairs.insert(pair(first, second));
            }
        }
        survey
    }

    /// Runs before any link is reused, so that a new link inherits nothing.
    fn reclaim_buffers(&self, links_in_use: &[bool; LINKS]) {
        for index in 0..BUFFERS {
            let word = &self.pool.words[layout::owner(index)];
            let old = word.load();
            let orphaned = match Owner::of(old) {
                Owner::Free => false,
                Owner::Peer(number) => !Peer::new(number).is_some_and(|peer| self.is_live(peer)),
                Owner::Ring(ring) => links_in_use.get(ring as usize / 2) != Some(&true),
                Owner::Garbage => true,
            };
            if orphaned {
                word.replace(old, Owner::Free.word(Owner::generation(old)));
            }
        }
    }

    fn grant_wishes(&self, survey: &mut Survey) {
        for &from in self.live.iter().flatten() {
            for &to in self.live.iter().flatten().filter(|to| **to != from) {
                let wish = &self.pool.words[layout::wish(from.slot().index(), to.slot().index())];
                let ends = Peer::pack([from, to]);
                // A wish stands while both live, so a link that one of them gives up is replaced. That waits
                // until both have let go, or a frozen peer would collect links and the buffers in them.
                if wish.load() != ends || survey.linked_pairs.contains(&pair(from, to)) {
                    continue;
                }
                // With no link free, the wish waits for one to be retired.
                let Some(link) = survey.in_use.iter().position(|used| !used) else { return };
                self.make_link(link, ends);
                survey.in_use[link] = true;
                survey.linked_pairs.insert(pair(from, to));
                survey.to_notify[from.slot().index()] = true;
                survey.to_notify[to.slot().index()] = true;
            }
        }
    }

    fn make_link(&self, link: usize, ends: u64) {
        for ring in [2 * link, 2 * link + 1] {
            for word in [layout::written, layout::read, layout::stalled, layout::released] {
                self.pool.words[word(ring)].store(0);
            }
        }
        self.pool.words[layout::link_ends(link)].store(ends);
    }
}

fn pair(first: Peer, second: Peer) -> (u32, u32) {
    (first.number().min(second.number()), first.number().max(second.number()))
}
