//! A pool with its keeper and doorbells, driven by hand.

use std::sync::LazyLock;
use sure_abi::MAX_CHUNK;
use sure_channel::{Body, Call, Chain, Endpoint, Limits, Reason, Scratch, SendError, StreamId, What};
use sure_pool::layout::{BUFFERS, SLOTS};
use sure_pool::{Keeper, Peer, PrivateMemory, Purpose, Slot, Usage, stop};

pub const NEVER: u64 = u64::MAX;
pub const LIMITS: Limits = Limits { calls: 4096, requests: 4096 };

/// `len` bytes, at most a chunk, from `start` on in an endless text that does not repeat at any round size.
pub fn text(start: usize, len: usize) -> &'static [u8] {
    const PERIOD: usize = 100_003;
    static TEXT: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let byte = |at: usize| ((at % PERIOD).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
        (0..PERIOD + MAX_CHUNK).map(byte).collect()
    });
    &TEXT[start % PERIOD..][..len]
}

pub fn bytes_of(body: &Body) -> Vec<u8> {
    match body {
        Body::Bytes(bytes) => bytes.to_vec(),
        Body::Chain(chain) => chain.to_vec(),
    }
}

/// An event that owns its contents.
#[derive(Debug)]
pub struct Seen {
    pub stream: StreamId,
    pub tag: u64,
    pub what: Sort,
    pub body: Vec<u8>,
    pub in_buffers: bool,
    pub end: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sort {
    Request { from: Peer, caller: Vec<u8>, head: Vec<u8>, deadline: u64 },
    Response(u16, Vec<u8>),
    Data,
    End(Vec<u8>),
    Reset(Reason),
    Credit(u64),
}

pub fn next_seen(endpoint: &mut Endpoint, scratch: &mut Scratch) -> Option<Seen> {
    let event = endpoint.next_event(scratch)?;
    let what = match event.what {
        What::Request { from, caller, head, deadline } => {
            Sort::Request { from, caller: caller.into(), head: head.into(), deadline }
        }
        What::Response { status, head } => Sort::Response(status, head.into()),
        What::Data => Sort::Data,
        What::End { trailers } => Sort::End(trailers.into()),
        What::Reset(reason) => Sort::Reset(reason),
        What::Credit(bytes) => Sort::Credit(bytes),
    };
    let (body, in_buffers) = (bytes_of(&event.body), matches!(event.body, Body::Chain(_)));
    Some(Seen { stream: event.stream, tag: event.tag, what, body, in_buffers, end: event.end })
}

pub fn sorts(events: &[Seen]) -> Vec<Sort> {
    events.iter().map(|event| event.what.clone()).collect()
}

/// A call with an empty head and no deadline.
pub fn plain(to: Peer) -> Call<'static> {
    Call { to, caller: b"", head: b"", deadline: NEVER, tag: 0 }
}

pub fn call(from: &mut Endpoint, to: Peer, body: &[u8], end: bool) -> Result<StreamId, SendError> {
    from.call(&plain(to), Body::Bytes(body), end)
}

/// Takes every buffer that a call may use.
pub fn hoard<'a>(endpoint: &mut Endpoint<'a>) -> Vec<Chain<'a>> {
    std::iter::from_fn(|| endpoint.allocate(1, Purpose::Call)).collect()
}

/// Like eventfds, they stay rung until their slot's occupant looks.
pub struct Doorbells([bool; SLOTS]);

impl Doorbells {
    pub fn ring(&mut self, slot: Slot) {
        self.0[slot.index()] |= stop::allows_write();
    }

    pub fn take(&mut self, slot: Slot) -> bool {
        std::mem::take(&mut self.0[slot.index()])
    }
}

pub struct Domain<'a> {
    pub memory: &'a PrivateMemory,
    pub now: u64,
    pub doorbells: Doorbells,
    keeper: Keeper<'a>,
    live: Vec<Peer>,
    generation: u32,
}

impl<'a> Domain<'a> {
    pub fn new(memory: &'a PrivateMemory) -> Self {
        let keeper = Keeper::new(memory.pool(), &[], |_| {});
        Self { memory, now: 0, doorbells: Doorbells([false; SLOTS]), keeper, live: Vec::new(), generation: 0 }
    }

    /// Starts a new peer. One that had the slot is dead from now on.
    pub fn admit(&mut self, slot: u32, limits: Limits) -> Endpoint<'a> {
        self.generation += 1;
        let peer = Peer::new(self.generation << 10 | slot).expect("not the keeper's slot");
        self.live.retain(|other| other.slot() != peer.slot());
        self.live.push(peer);
        self.restart_keeper();
        Endpoint::new(self.memory.pool(), peer, limits)
    }

    /// Two peers with their link made.
    pub fn pair(&mut self) -> (Endpoint<'a>, Endpoint<'a>) {
        let (mut first, mut second) = (self.admit(1, LIMITS), self.admit(2, LIMITS));
        self.connect(&mut first, &mut second);
        (first, second)
    }

    pub fn connect(&mut self, first: &mut Endpoint, second: &mut Endpoint) {
        let id = call(first, second.me(), b"", false).unwrap();
        first.reset(id, Reason::Cancelled);
        self.turn(first);
        assert_eq!(self.turn(second).len(), 2);
    }

    pub fn bury(&mut self, dead: Endpoint) {
        self.live.retain(|peer| *peer != dead.me());
        self.restart_keeper();
    }

    pub fn restart_keeper(&mut self) {
        self.keeper = Keeper::new(self.memory.pool(), &self.live, |slot| self.doorbells.ring(slot));
    }

    /// False if nobody rang.
    pub fn serve_keeper(&mut self) -> bool {
        let rung = self.doorbells.take(Slot::KEEPER);
        if rung {
            self.keeper.serve(|slot| self.doorbells.ring(slot));
        }
        rung
    }

    pub fn flush(&mut self, endpoint: &mut Endpoint) {
        endpoint.flush(|slot| self.doorbells.ring(slot));
        self.serve_keeper();
    }

    /// Publishes what was sent, and reads one round.
    pub fn turn(&mut self, endpoint: &mut Endpoint) -> Vec<Seen> {
        self.flush(endpoint);
        endpoint.refresh(self.now);
        let mut scratch = Scratch::default();
        let events = std::iter::from_fn(|| next_seen(endpoint, &mut scratch)).collect();
        self.flush(endpoint);
        events
    }

    pub fn deliver(&mut self, from: &mut Endpoint, to: &mut Endpoint) -> Vec<Seen> {
        self.flush(from);
        self.turn(to)
    }

    /// For a delivery of exactly one event.
    #[track_caller]
    pub fn deliver_one(&mut self, from: &mut Endpoint, to: &mut Endpoint) -> Seen {
        let [event] = self.deliver(from, to).try_into().expect("one event");
        event
    }

    pub fn usage(&self) -> Usage {
        self.keeper.usage()
    }

    pub fn buffers_in_use(&self) -> usize {
        BUFFERS - self.usage().free
    }
}
