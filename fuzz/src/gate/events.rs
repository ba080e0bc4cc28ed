//! Checks each event that the function gets, and remembers what it learns from them.

use super::neighbour::FILLER;
use crate::Reached;
use crate::memory::{CheckedMemory, VIEWS};
use std::collections::BTreeSet;
use sure_abi::head::{self, Headers, RequestHead};
use sure_abi::record::{CALL, Header, Kind, Record};
use sure_abi::{MAX_CHUNK, MAX_REQUESTS, Reason};
use sure_platform::PAGE;
use sure_pool::PrivateMemory;

/// Streams and buffers stay listed after they are gone, so that stale numbers get used too.
#[derive(Default)]
pub struct Known {
    pub requests: Vec<u64>,
    pub calls: Vec<u64>,
    pub buffers: Vec<Header>,
    /// Requests whose body has ended.
    ended: BTreeSet<u64>,
}

impl Known {
    pub fn learn(
        &mut self,
        mut events: &[u8],
        memory: &CheckedMemory,
        pool: &PrivateMemory,
        reached: &mut Reached,
    ) {
        while !events.is_empty() {
            let (record, rest) = Record::split(events).expect("an event is whole");
            let kind = Kind::from_number(record.header.kind).expect("an event is of a known kind");
            assert_well_formed(kind, &record);
            self.follow_stream(kind, &record.header);
            if record.header.buffer != 0 {
                assert_lent(kind, &record.header, memory, pool);
                self.buffers.push(record.header);
                reached.insert(format!("lent by {kind:?}"));
            }
            reached.insert(format!("event {kind:?}"));
            events = rest;
        }
    }

    fn follow_stream(&mut self, kind: Kind, header: &Header) {
        let stream = header.stream;
        match kind {
            Kind::Acquire | Kind::Drain => return,
            Kind::Request => {
                assert!(stream & CALL == 0 && (stream as u32 as usize) < MAX_REQUESTS);
                assert!(!self.requests.contains(&stream), "a request's number is used twice");
                self.requests.push(stream);
            }
            _ if stream & CALL != 0 => return,
            _ => assert!(self.requests.contains(&stream), "an event comes before its request"),
        }
        assert_ne!(kind, Kind::Response);
        assert!(
            matches!(kind, Kind::Reset | Kind::Credit) || !self.ended.contains(&stream),
            "body after the end"
        );
        if header.ends() || kind == Kind::Reset {
            self.ended.insert(stream);
        }
    }
}

fn assert_well_formed(kind: Kind, Record { header, head, body }: &Record) {
    assert!(header.body_len as usize <= MAX_CHUNK && body.iter().all(|byte| *byte == FILLER));
    let is_good = match kind {
        Kind::Request => head::split(head).is_some_and(|(caller, head)| {
            caller != b"a.elsewhere"
                && RequestHead::parse(head).is_some_and(|head| head.headers.is_well_formed())
        }),
        Kind::Response => (200..600).contains(&header.code) && Headers(head).is_well_formed(),
        Kind::End => header.ends() && Headers(head).is_well_formed(),
        Kind::Reset => Reason::from_number(header.code).is_some(),
        Kind::Data | Kind::Credit | Kind::Acquire | Kind::Drain => head.is_empty(),
        Kind::Listen | Kind::Release => false,
    };
    assert!(is_good, "{header:?}");
}

/// Samples the first and last bytes of a buffer and of each of its pages. Around the body there must be zeros.
fn assert_lent(kind: Kind, header: &Header, memory: &CheckedMemory, pool: &PrivateMemory) {
    const PAGE_LEN: usize = PAGE as usize;
    assert!(matches!(kind, Kind::Data | Kind::Acquire));
    let start = (header.value - VIEWS) as usize;
    let body = start..start + header.body_len as usize;
    let pages = start - start % PAGE_LEN..body.end.next_multiple_of(PAGE_LEN);
    // It may have guessed the handle, and given the buffer away before it heard of it.
    if !memory.lent.contains_key(&pages.start) {
        return;
    }
    let edges = pages.clone().step_by(PAGE_LEN).flat_map(|page| [page, page + PAGE_LEN - 1]);
    for at in
        edges.chain([start.wrapping_sub(1), start, body.end - 1, body.end]).filter(|at| pages.contains(at))
    {
        let offset = memory.lent[&(at - at % PAGE_LEN)] + at % PAGE_LEN;
        let expected = if kind == Kind::Data && body.contains(&at) { FILLER } else { 0 };
        assert_eq!(pool.peek(offset / 8).to_le_bytes()[offset % 8], expected, "at {at:#x} of {header:?}");
    }
}
