//! Records for the function to submit: mostly plausible ones, about streams and buffers that it knows.

use super::events::Known;
use crate::script::Script;
use sure_abi::record::{CALL, Header, Kind};
use sure_abi::{MAX_CALLS, MAX_CHUNK, MAX_HEAD, head};

/// Now and then they are malformed or too long.
pub fn headers(script: &mut Script) -> Vec<u8> {
    let mut out = Vec::new();
    match script.below(32) {
        0..16 => {}
        29 => out.push(1),
        30 => head::push(&mut out, b"no value"),
        choice => {
            head::push(&mut out, b"name");
            let len = if choice == 31 { MAX_HEAD - script.below(64) } else { choice };
            head::push(&mut out, &vec![b'v'; len]);
        }
    }
    out
}

pub fn request_head(script: &mut Script) -> Vec<u8> {
    let names = ["neighbour", "neighbour", "neighbour.default.svc:80", "neighbour.", "fuzzed", "a.b", ":."];
    let mut out = Vec::new();
    for field in ["POST", script.pick(&names), "/"] {
        head::push(&mut out, field.as_bytes());
    }
    out.extend(headers(script));
    out
}

pub fn record(script: &mut Script, known: &mut Known) -> Vec<u8> {
    use Kind::*;
    let kind = script.pick(&[
        Listen, Request, Request, Request, Response, Response, Response, Data, Data, Data, Data, End, Reset,
        Credit, Acquire, Acquire, Release,
    ]);
    let [request, call] = [&known.requests, &known.calls].map(|ids| script.pick_recent(ids).unwrap_or(0));
    let mut header = Header::new(kind, script.pick(&[request, call])).ending(script.one_in(3));
    let (mut head, mut body_len) = (Vec::new(), script.pick(&[0, 0, 0, 1, 50, 50, 3_000, 70_000]));
    match kind {
        Request => {
            let index = if script.one_in(32) { MAX_CALLS - script.below(2) } else { script.below(16) };
            header.stream = CALL | (known.calls.len() as u64) << 32 | index as u64;
            (header.parent, header.value) = (request, script.pick(&[0, 0, 1_000_000, u64::MAX]));
            head = request_head(script);
            known.calls.push(header.stream);
        }
        Response => (header.stream, header.code, head) = (request, 200, headers(script)),
        End => head = headers(script),
        Data | Release if kind == Release || script.one_in(2) => {
            let lent = script.pick_recent(&known.buffers).unwrap_or_default();
            let skipped = script.pick(&[0, 0, 1, 4096, 65_536, lent.body_len]).min(lent.body_len);
            (header.buffer, header.value) = (lent.buffer, lent.value + u64::from(skipped));
            body_len = (lent.body_len - skipped) >> script.pick(&[0, 0, 1, 31]);
        }
        Data => {}
        Listen | Reset | Credit | Acquire | Release | Drain => {
            (header.code, body_len) = (script.below(8) as u16, 0);
            header.value = script.pick(&[0, 1, 5_000, 5_000, 70_000, 70_000, MAX_CHUNK as u64, u64::MAX]);
        }
    }
    (header.head_len, header.body_len) = (head.len() as u32, body_len);
    let mut bytes = [&header.to_bytes()[..], &head].concat();
    bytes.resize(header.record_len(), 0xcd);
    if script.one_in(16) {
        bytes[script.below(Header::BYTES)] ^= 1 << script.below(8);
        known.calls.push(Header::from_bytes(bytes.first_chunk().unwrap()).stream);
    }
    bytes
}
