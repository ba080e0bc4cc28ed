//! A peer that makes and serves calls, and checks every byte. It runs its loop one phase at a time.

use super::domain::{Doorbells, bytes_of, hoard, plain, text};
use std::collections::BTreeMap;
use sure_channel::{Body, Call, Chain, Endpoint, Event, Reason, Scratch, SendError, StreamId, What};
use sure_pool::{Peer, Purpose};

const TRAILERS: &[u8] = b"done";
const MAX_BODY: usize = 400_000;

/// What both sides of a call do. It travels as the request's head.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plan {
    /// Picks the text, and the ways to send it.
    pub key: usize,
    pub request_len: usize,
    pub response_len: usize,
    pub piece_len: usize,
}

impl Plan {
    fn encode(self) -> Vec<u8> {
        [self.key, self.request_len, self.response_len, self.piece_len].map(usize::to_le_bytes).concat()
    }

    fn decode(head: &[u8]) -> Option<Self> {
        let fields: [[u8; 8]; 4] = head.as_chunks().0.try_into().ok()?;
        let [key, request_len, response_len, piece_len] = fields.map(usize::from_le_bytes);
        let sane = key.max(request_len).max(response_len) <= MAX_BODY && (1..=MAX_BODY).contains(&piece_len);
        sane.then_some(Self { key, request_len, response_len, piece_len })
    }

    /// Where a direction's text starts, and its length.
    fn body(self, of_request: bool) -> (usize, usize) {
        if of_request { (self.key, self.request_len) } else { (self.key + 7, self.response_len) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Order {
    pub to: Peer,
    pub plan: Plan,
    pub deadline: u64,
    /// The caller cancels when the response starts.
    pub cancel: bool,
}

#[derive(Default)]
struct Progress {
    plan: Plan,
    /// Only for a call.
    order: Option<Order>,
    sent: usize,
    sent_all: bool,
    received: usize,
    received_all: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Refresh,
    Read,
    Send,
    Flush,
    Prepare,
    Asleep,
}

pub struct Actor<'a> {
    pub endpoint: Endpoint<'a>,
    pub outcomes: Vec<(Order, Result<(), Reason>)>,
    /// The first promise that the channel broke.
    pub complaint: Option<&'static str>,
    /// A round is left unfinished after this many events.
    pub events_per_round: usize,
    orders: Vec<Order>,
    streams: BTreeMap<u64, Progress>,
    hoard: Vec<Chain<'a>>,
    scratch: Option<Scratch>,
    phase: Phase,
}

impl<'a> Actor<'a> {
    pub fn new(endpoint: Endpoint<'a>) -> Self {
        Self {
            endpoint,
            outcomes: Vec::new(),
            complaint: None,
            events_per_round: usize::MAX,
            orders: Vec::new(),
            streams: BTreeMap::new(),
            hoard: Vec::new(),
            scratch: None,
            phase: Phase::Refresh,
        }
    }

    pub fn order(&mut self, order: Order) {
        self.orders.push(order);
    }

    pub fn set_hoarding(&mut self, hoarding: bool) {
        self.hoard.clear();
        if hoarding {
            self.hoard = hoard(&mut self.endpoint);
        }
    }

    pub fn is_done(&self) -> bool {
        self.streams.len() + self.endpoint.open_calls() + self.endpoint.open_requests() == 0
    }

    /// Runs one phase. False if it sleeps, and no doorbell, deadline or order wakes it.
    pub fn step(&mut self, now: u64, doorbells: &mut Doorbells) -> bool {
        self.phase = match self.phase {
            Phase::Refresh => {
                self.endpoint.refresh(now);
                Phase::Read
            }
            Phase::Read => {
                self.read();
                Phase::Send
            }
            Phase::Send => {
                self.start_calls();
                self.send();
                Phase::Flush
            }
            Phase::Flush => {
                self.endpoint.flush(|slot| doorbells.ring(slot));
                Phase::Prepare
            }
            Phase::Prepare if self.endpoint.prepare_to_sleep() => Phase::Asleep,
            Phase::Prepare => Phase::Refresh,
            Phase::Asleep => {
                let rung = doorbells.take(self.endpoint.me().slot());
                if !rung && now < self.endpoint.next_deadline() && self.orders.is_empty() {
                    return false;
                }
                Phase::Refresh
            }
        };
        true
    }

    fn read(&mut self) {
        let mut scratch = self.scratch.take().unwrap_or_default();
        for _ in 0..self.events_per_round {
            let Some(event) = self.endpoint.next_event(&mut scratch) else { break };
            if let Err(complaint) = self.handle(&event) {
                self.complaint.get_or_insert(complaint);
                self.endpoint.reset(event.stream, Reason::Failed);
                self.end(event.stream, Err(Reason::Failed));
            }
        }
        self.scratch = Some(scratch);
    }

    fn handle(&mut self, event: &Event) -> Result<(), &'static str> {
        let id = event.stream;
        if let What::Request { head, .. } = event.what {
            let plan = Plan::decode(head).ok_or("a wrong head")?;
            self.streams.insert(id.number(), Progress { plan, ..Progress::default() });
            self.endpoint.respond(id, 200, b"", Body::EMPTY, false).map_err(|_| "cannot respond")?;
        }
        let progress = self.streams.get_mut(&id.number()).ok_or("an event for no stream")?;
        match event.what {
            What::Reset(reason) => self.end(id, Err(reason)),
            What::Response { .. } if progress.order.is_some_and(|order| order.cancel) => {
                self.endpoint.reset(id, Reason::Cancelled);
                self.end(id, Err(Reason::Cancelled));
            }
            What::End { trailers } if trailers != TRAILERS => return Err("wrong trailers"),
            _ => {
                let ((start, len), body) = (progress.plan.body(!id.is_call()), bytes_of(&event.body));
                if body != text(start + progress.received, body.len()) {
                    return Err("wrong bytes");
                }
                progress.received += body.len();
                progress.received_all |= event.end;
                if progress.received_all && progress.received != len {
                    return Err("a wrong length");
                }
                self.endpoint.consume(id, body.len());
                if progress.received_all && progress.sent_all {
                    self.end(id, Ok(()));
                }
            }
        }
        Ok(())
    }

    fn end(&mut self, id: StreamId, outcome: Result<(), Reason>) {
        if let Some(order) = self.streams.remove(&id.number()).and_then(|progress| progress.order) {
            self.outcomes.push((order, outcome));
        }
    }

    fn start_calls(&mut self) {
        for order in self.orders.drain(..) {
            let Order { to, plan, deadline, .. } = order;
            let sent = plan.request_len.min(plan.piece_len);
            let sent_all = sent == plan.request_len;
            let call = Call { head: &plan.encode(), deadline, ..plain(to) };
            match self.endpoint.call(&call, Body::Bytes(text(plan.key, sent)), sent_all) {
                Ok(id) => {
                    let progress =
                        Progress { plan, order: Some(order), sent, sent_all, ..Progress::default() };
                    self.streams.insert(id.number(), progress);
                }
                Err(_) => self.outcomes.push((order, Err(Reason::NotStarted))),
            }
        }
    }

    fn send(&mut self) {
        self.streams.retain(|number, progress| {
            let id = StreamId::from_number(*number);
            match progress.send(&mut self.endpoint, id) {
                Ok(()) | Err(SendError::NoCredit | SendError::Closed) => {}
                Err(_) => self.complaint = Some("a proper send was refused"),
            }
            id.is_call() || !progress.sent_all
        });
    }
}

impl Progress {
    fn send(&mut self, endpoint: &mut Endpoint, id: StreamId) -> Result<(), SendError> {
        let (start, len) = self.plan.body(id.is_call());
        while self.sent < len {
            let piece = text(start + self.sent, self.plan.piece_len.min(len - self.sent));
            let chain = (self.plan.key & 1 != 0).then(|| endpoint.allocate(piece.len(), Purpose::Call));
            let body = chain.flatten().map_or(Body::Bytes(piece), |mut chain| {
                chain.fill(piece);
                Body::Chain(chain)
            });
            endpoint.send(id, body, false)?;
            self.sent += piece.len();
        }
        // A response ends after its request, so a call's success vouches for both directions.
        if !self.sent_all && (id.is_call() || self.received_all) {
            match self.plan.key & 2 {
                0 => endpoint.send(id, Body::EMPTY, true)?,
                _ => endpoint.finish(id, TRAILERS)?,
            }
            self.sent_all = true;
        }
        Ok(())
    }
}
