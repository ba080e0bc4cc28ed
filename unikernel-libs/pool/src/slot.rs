//! Peers, and how they sleep and wake each other.

use crate::layout::{self, SLOTS};
use crate::{Pool, word::full_barrier};

/// A place for a peer, and the number of its doorbell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(u16);

impl Slot {
    pub const KEEPER: Self = Self(sure_control::KEEPER_SLOT as u16);

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// One occupant of a slot. A later occupant has another generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Peer(u32);

impl Peer {
    const SLOT_BITS: u32 = 10;

    /// Checks a number from the orchestrator or from shared memory.
    #[inline]
    pub fn new(number: sure_control::Peer) -> Option<Self> {
        let peer = Self(number);
        (number >> Self::SLOT_BITS != 0 && peer.slot().index() < SLOTS && peer.slot() != Slot::KEEPER)
            .then_some(peer)
    }

    #[inline]
    pub fn number(self) -> sure_control::Peer {
        self.0
    }

    #[inline]
    pub fn slot(self) -> Slot {
        Slot((self.0 & ((1 << Self::SLOT_BITS) - 1)) as u16)
    }

    pub(crate) fn pack(pair: [Self; 2]) -> u64 {
        u64::from(pair[0].0) | u64::from(pair[1].0) << 32
    }

    pub(crate) fn unpack(word: u64) -> Option<[Self; 2]> {
        Some([Self::new(word as u32)?, Self::new((word >> 32) as u32)?])
    }
}

impl Pool<'_> {
    #[inline]
    pub fn is_live(self, peer: Peer) -> bool {
        self.words[layout::occupant(peer.slot().index())].load() == peer.0.into()
    }

    /// Changes whenever the keeper has news for `me`: a new link, or a death.
    #[inline]
    pub fn notices(self, me: Peer) -> u64 {
        self.words[layout::notices(me.slot().index())].load()
    }

    /// Asks for the doorbell. The caller must look for work once more before it really sleeps.
    #[inline]
    pub fn announce_sleep(self, me: Peer) {
        self.words[layout::sleeping(me.slot().index())].store(1);
        full_barrier();
    }

    #[inline]
    pub fn announce_awake(self, me: Peer) {
        self.words[layout::sleeping(me.slot().index())].store(0);
    }

    /// After publishing work for `peer`: whether it falls to the caller to ring. If the caller dies
    /// first, the keeper rings, as it does for everyone after a death.
    #[inline]
    pub fn claim_doorbell(self, peer: Peer) -> bool {
        full_barrier();
        let sleeping = &self.words[layout::sleeping(peer.slot().index())];
        let seen = sleeping.load();
        seen != 0 && sleeping.replace(seen, 0)
    }
}
