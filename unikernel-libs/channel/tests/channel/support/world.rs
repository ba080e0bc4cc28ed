//! Actors and a keeper that run only when rung or due, so that a lost wake-up shows as a call that never ends.

use super::actor::{Actor, Order, Plan};
use super::domain::{Domain, LIMITS, NEVER};
use sure_channel::Reason;
use sure_pool::{Peer, PrivateMemory, stop};

pub const ACTORS: usize = 3;
/// Processes are numbered: the actors, then the keeper.
pub const KEEPER: usize = ACTORS;
const IMMORTAL: u64 = u64::MAX;
/// Several times what any script needs to come to rest.
const MAX_ROUNDS: usize = 50_000;

pub struct World<'a> {
    pub domain: Domain<'a>,
    pub actors: [Actor<'a>; ACTORS],
    /// For each process, the [fuse](stop::with_fuse). At 0 it is dead, and not yet replaced.
    pub fuses: [u64; ACTORS + 1],
    /// Whether a death is noticed at once, or only after all else has come to rest.
    pub replaces_at_once: bool,
    /// The first complaint of an actor that was alive at the time.
    complaint: Option<&'static str>,
    dead: Vec<Peer>,
}

impl<'a> World<'a> {
    pub fn new(memory: &'a PrivateMemory) -> Self {
        let mut domain = Domain::new(memory);
        let actors = std::array::from_fn(|at| Actor::new(domain.admit(at as u32 + 1, LIMITS)));
        let fuses = [IMMORTAL; ACTORS + 1];
        Self { domain, actors, fuses, replaces_at_once: false, complaint: None, dead: Vec::new() }
    }

    pub fn peer(&self, actor: usize) -> Peer {
        self.actors[actor].endpoint.me()
    }

    pub fn order(&mut self, from: usize, to: usize, plan: Plan) {
        let order = Order { to: self.peer(to), plan, deadline: NEVER, cancel: false };
        self.actors[from].order(order);
    }

    /// False if the process had nothing to do.
    pub fn step(&mut self, process: usize) -> bool {
        if self.fuses[process] == 0 {
            if self.replaces_at_once {
                self.replace(process);
            }
            return self.replaces_at_once;
        }
        let Some(actor) = self.actors.get_mut(process) else {
            return stop::with_fuse(&mut self.fuses[KEEPER], || self.domain.serve_keeper());
        };
        let ran = stop::with_fuse(&mut self.fuses[process], || {
            actor.step(self.domain.now, &mut self.domain.doorbells)
        });
        if self.fuses[process] > 0 {
            self.complaint = self.complaint.or(actor.complaint);
        }
        ran
    }

    /// Kills a process, if it still lives, and starts another in its place.
    pub fn replace(&mut self, process: usize) {
        self.fuses[process] = IMMORTAL;
        // The orchestrator needs a keeper to admit a peer.
        if self.fuses[KEEPER] == 0 {
            self.fuses[KEEPER] = IMMORTAL;
        }
        if process == KEEPER {
            return self.domain.restart_keeper();
        }
        self.dead.push(self.peer(process));
        let endpoint =
            stop::with_fuse(&mut self.fuses[KEEPER], || self.domain.admit(process as u32 + 1, LIMITS));
        let corpse = std::mem::replace(&mut self.actors[process], Actor::new(endpoint));
        stop::with_fuse(&mut 0, || drop(corpse));
        if self.fuses[KEEPER] == 0 {
            self.replace(KEEPER);
        }
    }

    /// Gives each process one step. False if none had anything to do.
    pub fn round(&mut self) -> bool {
        (0..=KEEPER).filter(|process| self.step(*process)).count() > 0
    }

    /// Runs until everybody lives and sleeps. Time stands still, so no deadline hides a lost wake-up.
    pub fn settle(&mut self) {
        for _ in 0..MAX_ROUNDS {
            if !self.round() {
                let Some(dead) = self.fuses.iter().position(|fuse| *fuse == 0) else { return };
                self.replace(dead);
            }
        }
        panic!("the domain never comes to rest");
    }

    /// After [`Self::settle`]: every call has ended as it may, and every buffer is free.
    pub fn assert_sound(&mut self) {
        assert_eq!(self.complaint, None);
        for actor in &mut self.actors {
            assert!(actor.is_done(), "{:?} hangs", actor.endpoint.me());
            for (order, outcome) in &actor.outcomes {
                let allowed = match outcome {
                    Ok(()) => !order.cancel,
                    Err(Reason::Cancelled) => order.cancel,
                    Err(Reason::Deadline) => order.deadline <= self.domain.now,
                    Err(Reason::Failed | Reason::NotStarted) => self.dead.contains(&order.to),
                    Err(_) => false,
                };
                assert!(allowed, "{order:?} ended with {outcome:?}");
            }
            actor.set_hoarding(false);
        }
        assert_eq!(self.domain.buffers_in_use(), 0);
    }

    /// Everybody can call everybody.
    pub fn assert_serves(&mut self) {
        self.fuses = [IMMORTAL; ACTORS + 1];
        for from in 0..ACTORS {
            self.actors[from].outcomes.clear();
            for to in (0..ACTORS).filter(|to| *to != from) {
                self.order(
                    from,
                    to,
                    Plan { key: to, request_len: 100, response_len: 9_000, piece_len: 5_000 },
                );
            }
        }
        self.settle();
        for actor in &self.actors {
            let outcomes: Vec<_> = actor.outcomes.iter().map(|(_, outcome)| *outcome).collect();
            assert_eq!(outcomes, [Ok(()); ACTORS - 1]);
        }
        self.assert_sound();
        assert_eq!(self.domain.usage().links, ACTORS * (ACTORS - 1) / 2);
    }

    /// Replaces every actor, which must leave the pool as good as new.
    pub fn assert_recovers(&mut self) {
        (0..ACTORS).for_each(|actor| self.replace(actor));
        self.complaint = None;
        self.settle();
        assert_eq!((self.domain.buffers_in_use(), self.domain.usage().links), (0, 0));
        self.assert_serves();
    }
}
