//! The keeper, and another peer that calls the function and answers it, in any order.

use super::records::{headers, request_head};
use crate::Reached;
use crate::channel::domain::{Domain, LIMITS, NEVER, Sort};
use crate::script::Script;
use sure_abi::head::{Headers, RequestHead};
use sure_abi::{MAX_CHUNK, Reason};
use sure_channel::{Body, Call, Endpoint, Limits, StreamId};
use sure_pool::{Peer, PrivateMemory, Purpose, Slot};

/// Every byte of body that the neighbour sends.
pub const FILLER: u8 = 0xab;
static BODY: [u8; MAX_CHUNK] = [FILLER; MAX_CHUNK];

pub struct Neighbour {
    pub instance: Peer,
    domain: Domain<'static>,
    endpoint: Endpoint<'static>,
    calls: Vec<StreamId>,
    requests: Vec<StreamId>,
}

impl Neighbour {
    pub fn new(pool: &'static PrivateMemory) -> Self {
        let mut domain = Domain::new(pool);
        let (instance, endpoint) = (domain.admit(1, LIMITS).me(), domain.admit(2, LIMITS));
        Self { instance, domain, endpoint, calls: Vec::new(), requests: Vec::new() }
    }

    pub fn peer(&self) -> Peer {
        self.endpoint.me()
    }

    pub fn pool(&self) -> &'static PrivateMemory {
        self.domain.memory
    }

    pub fn buffers_in_use(&self) -> usize {
        self.domain.buffers_in_use()
    }

    pub fn ring(&mut self, slot: Slot) {
        self.domain.doorbells.ring(slot);
    }

    pub fn take_doorbell(&mut self) -> bool {
        self.domain.serve_keeper();
        self.domain.doorbells.take(self.instance.slot())
    }

    pub fn act(&mut self, script: &mut Script, now: u64) {
        self.domain.now = now;
        self.endpoint.set_time(now);
        let [call, request] =
            [&self.calls, &self.requests].map(|ids| script.pick_recent(ids).unwrap_or(StreamId::NONE));
        let (stream, end) = (script.pick(&[call, request]), script.one_in(3));
        let body = self.body(script);
        // Most refusals here are of a choice that makes no sense for its stream, and so test nothing.
        let _refused = match script.below(12) {
            0..4 => {
                let caller: &[u8] =
                    script.pick(&[&b""[..], b"neighbour.default", b"a.default", b"a.elsewhere"]);
                let deadline = script.pick(&[NEVER, NEVER, now + 1_000_000]);
                let call = Call { to: self.instance, caller, head: &request_head(script), deadline, tag: 0 };
                self.endpoint.call(&call, body, end).map(|id| self.calls.push(id))
            }
            4..7 => {
                self.endpoint.respond(request, script.pick(&[200, 200, 500, 99]), &headers(script), body, end)
            }
            7..10 => self.endpoint.send(stream, body, end),
            10 => self.endpoint.finish(stream, &headers(script)),
            _ => {
                self.endpoint.reset(stream, Reason::Cancelled);
                Ok(())
            }
        };
        self.domain.flush(&mut self.endpoint);
    }

    /// Some bodies start within a page whose other bytes are filler too, which the function must not see.
    fn body(&mut self, script: &mut Script) -> Body<'static, 'static> {
        let len = script.pick(&[0, 0, 1, 50, 50, 3_000, 40_001, 40_001, 140_000]);
        let chain = (len > 3_000 && script.one_in(2)).then(|| self.endpoint.allocate(len, Purpose::Call));
        let Some(mut chain) = chain.flatten() else { return Body::Bytes(&BODY[..len]) };
        chain.fill(&BODY);
        chain.keep(script.pick(&[1, 100, 4096]), len - 5_000);
        Body::Chain(chain)
    }

    /// Whatever the function does, what reaches others is well-formed and bears its true name.
    pub fn listen(&mut self, reached: &mut Reached) {
        for seen in self.domain.turn(&mut self.endpoint) {
            self.endpoint.consume(seen.stream, seen.body.len());
            reached.extend(seen.in_buffers.then(|| "neighbour gets buffers".into()));
            match seen.what {
                Sort::Request { caller, head, deadline, .. } => {
                    assert_eq!(caller, b"fuzzed.default");
                    assert_ne!(deadline, NEVER);
                    assert!(RequestHead::parse(&head).is_some_and(|head| head.headers.is_well_formed()));
                    self.requests.push(seen.stream);
                    reached.insert("neighbour gets a request".into());
                }
                Sort::Response(status, head) => {
                    assert!((200..600).contains(&status) && Headers(&head).is_well_formed());
                    reached.insert("neighbour gets a response".into());
                }
                Sort::End(trailers) => assert!(Headers(&trailers).is_well_formed()),
                Sort::Data | Sort::Reset(_) | Sort::Credit(_) => {}
            }
        }
        self.domain.flush(&mut self.endpoint);
        self.endpoint.prepare_to_sleep();
    }

    pub fn cancel_all(&mut self) {
        self.calls.drain(..).for_each(|call| self.endpoint.reset(call, Reason::Cancelled));
        self.domain.flush(&mut self.endpoint);
    }

    /// However the instance ended, its streams close and every buffer comes back.
    pub fn assert_outlives_instance(&mut self) {
        self.domain.bury(Endpoint::new(self.pool().pool(), self.instance, Limits { calls: 0, requests: 0 }));
        for _ in 0..2 {
            self.listen(&mut Reached::new());
        }
        assert_eq!((self.endpoint.open_calls(), self.endpoint.open_requests()), (0, 0));
        assert_eq!((self.buffers_in_use(), self.domain.usage().links), (0, 0));
    }
}
