//! Full pools, full rings, and peers that do not read.

use crate::support::domain::*;
use sure_abi::MAX_CHUNK;
use sure_channel::{BUFFERS_PER_LINK, Body, Endpoint, Reason, SendError};
use sure_pool::PrivateMemory;
use sure_pool::layout::{BUFFER_BYTES, COMMON_BUFFERS, RESERVED_PER_SLOT};

/// Runs both until the reader gets nothing more. The writer runs only if it may not sleep, or is rung.
fn drain(domain: &mut Domain, writer: &mut Endpoint, reader: &mut Endpoint) -> Vec<Seen> {
    let mut events = Vec::new();
    domain.flush(writer);
    loop {
        domain.doorbells.take(writer.me().slot());
        let asleep = writer.prepare_to_sleep();
        let round = domain.turn(reader);
        if round.is_empty() {
            return events;
        }
        events.extend(round);
        if !asleep || domain.doorbells.take(writer.me().slot()) {
            domain.turn(writer);
        }
    }
}

#[test]
fn with_the_pool_full_body_goes_through_the_ring() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, mut callee) = domain.pair();
    let hoard = hoard(&mut callee);
    assert_eq!(hoard.len(), COMMON_BUFFERS);
    call(&mut caller, callee.me(), text(0, MAX_CHUNK), true).unwrap();
    let events = drain(&mut domain, &mut caller, &mut callee);
    assert!(events.iter().flat_map(|event| &event.body).eq(text(0, MAX_CHUNK)));
    assert!(events.iter().all(|event| !event.in_buffers));
    assert_eq!(events.iter().position(|event| event.end), Some(events.len() - 1));
}

#[test]
fn with_the_ring_full_calls_wait_and_keep_their_order() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, mut callee) = domain.pair();
    let body = |number: usize| text(number, number * 37 % 2_200);
    for number in 0..1_000 {
        call(&mut caller, callee.me(), body(number), true).unwrap();
    }
    let events = drain(&mut domain, &mut caller, &mut callee);
    assert!(events.iter().map(|event| &event.body[..]).eq((0..1_000).map(body)));
    assert_eq!(domain.buffers_in_use(), 0);
}

#[test]
fn only_replies_draw_on_the_reserve() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, mut callee) = domain.pair();
    let _hoard = hoard(&mut caller);
    for _ in 0..=RESERVED_PER_SLOT {
        call(&mut caller, callee.me(), text(0, 9_000), true).unwrap();
    }
    for request in domain.deliver(&mut caller, &mut callee) {
        assert!(!request.in_buffers);
        callee.respond(request.stream, 200, b"", Body::Bytes(text(0, 9_000)), true).unwrap();
    }
    let replies = domain.deliver(&mut callee, &mut caller);
    assert!(replies.iter().all(|reply| reply.body == text(0, 9_000)));
    let in_buffers = replies.iter().filter(|reply| reply.in_buffers).count();
    assert_eq!((replies.len(), in_buffers), (RESERVED_PER_SLOT + 1, RESERVED_PER_SLOT));
}

#[test]
fn a_peer_that_never_reads_holds_a_bounded_share_and_loses_nothing() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, mut callee) = domain.pair();
    let calls = BUFFERS_PER_LINK + 50;
    for number in 0..calls {
        call(&mut caller, callee.me(), text(number, 3_000), true).unwrap();
        domain.turn(&mut caller);
    }
    assert_eq!(domain.buffers_in_use(), BUFFERS_PER_LINK);
    let events = drain(&mut domain, &mut caller, &mut callee);
    assert!(events.iter().map(|event| &event.body[..]).eq((0..calls).map(|number| text(number, 3_000))));

    call(&mut caller, callee.me(), text(0, 3_000), true).unwrap();
    assert!(domain.deliver_one(&mut caller, &mut callee).in_buffers, "the share is free again");
}

#[test]
fn a_burst_far_beyond_the_ring_is_turned_down_and_keeps_the_link() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, mut callee) = domain.pair();
    let results: Vec<_> =
        (0..100).map(|_| call(&mut caller, callee.me(), text(0, MAX_CHUNK), true)).collect();
    assert_eq!(results[99], Err(SendError::NotStarted));
    let events = drain(&mut domain, &mut caller, &mut callee);
    let received: usize = events.iter().map(|event| event.body.len()).sum();
    assert_eq!(received, results.iter().flatten().count() * MAX_CHUNK);
}

#[test]
fn a_frozen_peer_is_given_up_and_gets_no_second_share() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, mut frozen) = domain.pair();
    let calls = [(); 100].map(|()| call(&mut caller, frozen.me(), b"", false).unwrap());
    for id in calls {
        caller.send(id, Body::Bytes(text(0, MAX_CHUNK)), true).unwrap();
    }
    assert_eq!(sorts(&domain.turn(&mut caller)), vec![Sort::Reset(Reason::Failed); 100]);

    domain.turn(&mut caller);
    call(&mut caller, frozen.me(), text(0, BUFFER_BYTES / 2), true).unwrap();
    domain.turn(&mut caller);
    assert_eq!((domain.buffers_in_use(), domain.usage().links), (BUFFERS_PER_LINK, 1));

    // Once it thaws and lets go, the call that waited gets a new link.
    domain.turn(&mut frozen);
    domain.turn(&mut caller);
    let events = domain.turn(&mut frozen);
    assert!(events.iter().flat_map(|event| &event.body).eq(text(0, BUFFER_BYTES / 2)));
    assert_eq!(domain.buffers_in_use(), 0);
}

#[test]
fn a_caller_past_the_intake_is_refused_and_others_are_not() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut greedy, mut callee) = domain.pair();
    let mut modest = domain.admit(3, LIMITS);
    domain.connect(&mut modest, &mut callee);
    callee.set_intake(MAX_CHUNK);
    let open = [(); 3].map(|()| call(&mut greedy, callee.me(), b"", false).unwrap());
    for id in open {
        greedy.send(id, Body::Bytes(text(0, MAX_CHUNK - 2000)), false).unwrap();
    }
    let late = call(&mut greedy, callee.me(), b"", true).unwrap();
    let delivered = domain.deliver(&mut greedy, &mut callee);
    assert_eq!(sorts(&delivered[3..]), [Sort::Data, Sort::Data, Sort::Reset(Reason::Failed)]);
    let refusals: Vec<_> =
        domain.turn(&mut greedy).into_iter().map(|event| (event.stream, event.what)).collect();
    assert_eq!(refusals, [(open[2], Sort::Reset(Reason::Failed)), (late, Sort::Reset(Reason::NotStarted))]);

    call(&mut modest, callee.me(), b"", true).unwrap();
    assert!(matches!(domain.deliver_one(&mut modest, &mut callee).what, Sort::Request { .. }));
    callee.consume(delivered[0].stream, MAX_CHUNK);
    callee.reset(delivered[1].stream, Reason::Cancelled);
    call(&mut greedy, callee.me(), b"", true).unwrap();
    assert!(matches!(domain.deliver_one(&mut greedy, &mut callee).what, Sort::Request { .. }));
}

#[test]
fn no_callers_can_take_all_of_a_callees_requests() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let mut callee = domain.admit(1, sure_channel::Limits { calls: 0, requests: 64 });
    let taken = [2, 3, 4].map(|slot| {
        let mut caller = domain.admit(slot, LIMITS);
        domain.connect(&mut caller, &mut callee);
        for _ in 0..64 {
            call(&mut caller, callee.me(), b"", true).unwrap();
        }
        domain.deliver(&mut caller, &mut callee).len()
    });
    assert_eq!(taken, [48, 8, 4]);
}
