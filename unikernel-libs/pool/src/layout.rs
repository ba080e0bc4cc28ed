//! Where everything lies in a pool. Offsets count 64-bit words.
//!
//! Words that are polled lie close together, since under emulation each page touched costs a TLB refill.

#[cfg(not(loom))]
mod size {
    pub const SLOTS: usize = sure_control::POOL_SLOTS;
    pub const LINKS: usize = 2000;
    pub const RING_WORDS: usize = 8 << 10;
    pub const BUFFERS: usize = 4096;
    pub const BUFFER_BYTES: usize = 64 << 10;
    pub const RESERVED_PER_SLOT: usize = 2;
    pub(super) const LINE: usize = 8;
    pub(super) const PAGE: usize = 512;
}

/// Small enough for the model checker to try every order.
#[cfg(loom)]
mod size {
    pub const SLOTS: usize = 3;
    pub const LINKS: usize = 1;
    pub const RING_WORDS: usize = 2;
    pub const BUFFERS: usize = 1;
    pub const BUFFER_BYTES: usize = 8;
    pub const RESERVED_PER_SLOT: usize = 0;
    pub(super) const LINE: usize = 4;
    pub(super) const PAGE: usize = 1;
}

pub use size::*;

/// The buffers that anyone may take. The slots' reserves follow them.
pub const COMMON_BUFFERS: usize = BUFFERS - SLOTS * RESERVED_PER_SLOT;

const SLOT_RECORDS: usize = 0;
const LINK_ENDS: usize = SLOT_RECORDS + SLOTS * LINE;
const OWNERS: usize = (LINK_ENDS + LINKS).next_multiple_of(LINE);
const CURSORS: usize = (OWNERS + BUFFERS).next_multiple_of(PAGE);
const WISHES: usize = CURSORS + LINKS * 4 * LINE;
const RINGS: usize = (WISHES + SLOTS * SLOTS).next_multiple_of(PAGE);
const PAYLOAD: usize = RINGS + LINKS * 2 * RING_WORDS;
pub const WORDS: usize = PAYLOAD + BUFFERS * BUFFER_BYTES / 8;

const _: () = assert!(WORDS * 8 <= sure_control::POOL_BYTES && RING_WORDS.is_power_of_two());

/// The peer that lives in a slot, or 0. The keeper writes it.
pub const fn occupant(slot: usize) -> usize {
    SLOT_RECORDS + slot * LINE
}

/// The keeper changes it to make the occupant look at its links.
pub const fn notices(slot: usize) -> usize {
    occupant(slot) + 1
}

/// Not 0 while the occupant wants its doorbell rung.
pub const fn sleeping(slot: usize) -> usize {
    occupant(slot) + 2
}

/// The two peers of which the first wants a link to the second, or 0.
pub const fn wish(from: usize, to: usize) -> usize {
    WISHES + from * SLOTS + to
}

/// A link's two peers, or 0 while it is free. The keeper writes it.
pub const fn link_ends(link: usize) -> usize {
    LINK_ENDS + link
}

pub const fn owner(buffer: usize) -> usize {
    OWNERS + buffer
}

// Side `s` of link `l` produces into ring `2 * l + s`.

pub const fn written(ring: usize) -> usize {
    CURSORS + ring * 2 * LINE
}

/// Not 0 while the producer waits for room.
pub const fn stalled(ring: usize) -> usize {
    written(ring) + 1
}

/// Not 0 once the producer has let go of the link for good.
pub const fn released(ring: usize) -> usize {
    written(ring) + 2
}

pub const fn read(ring: usize) -> usize {
    written(ring) + LINE
}

pub const fn ring_data(ring: usize) -> usize {
    RINGS + ring * RING_WORDS
}

/// A buffer's place, in bytes.
pub const fn payload_bytes(buffer: usize) -> usize {
    PAYLOAD * 8 + buffer * BUFFER_BYTES
}
