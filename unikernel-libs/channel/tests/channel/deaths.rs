//! What a death does to calls, buffers, links and slots.

use crate::support::domain::*;
use sure_channel::{Body, Reason, Scratch, SendError};
use sure_pool::layout::{self, LINKS};
use sure_pool::{PrivateMemory, Purpose};

#[test]
fn a_reply_sent_just_before_death_is_delivered() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, mut callee) = domain.pair();
    call(&mut caller, callee.me(), b"", true).unwrap();
    let request = domain.deliver_one(&mut caller, &mut callee).stream;
    callee.respond(request, 200, b"", Body::Bytes(text(0, 200_000)), true).unwrap();
    domain.flush(&mut callee);
    domain.bury(callee);
    let events = domain.turn(&mut caller);
    assert_eq!(sorts(&events), [Sort::Response(200, vec![])]);
    assert!(events[0].body == text(0, 200_000));
    assert_eq!((domain.buffers_in_use(), domain.usage().links), (0, 0));
}

#[test]
fn a_death_resets_streams_both_ways_and_every_buffer_returns() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut survivor, mut victim) = domain.pair();
    let dead = victim.me();
    call(&mut victim, survivor.me(), b"", false).unwrap();
    domain.deliver_one(&mut victim, &mut survivor);
    // A buffer in each place: queued for the victim, held by it, and handed over but never published.
    call(&mut survivor, dead, text(0, 9_000), true).unwrap();
    domain.flush(&mut survivor);
    std::mem::forget(victim.allocate(1, Purpose::Call));
    call(&mut victim, survivor.me(), text(0, 9_000), true).unwrap();
    assert_eq!(domain.buffers_in_use(), 3);
    assert!(survivor.prepare_to_sleep());

    domain.doorbells.take(survivor.me().slot());
    domain.bury(victim);
    assert!(domain.doorbells.take(survivor.me().slot()));
    assert_eq!(sorts(&domain.turn(&mut survivor)), vec![Sort::Reset(Reason::Failed); 2]);
    assert_eq!((domain.buffers_in_use(), domain.usage().links), (0, 0));
    assert_eq!(call(&mut survivor, dead, b"", true), Err(SendError::NotStarted));
}

#[test]
fn a_call_whose_callee_dies_before_the_link_is_made_was_not_started() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, callee) = (domain.admit(1, LIMITS), domain.admit(2, LIMITS));
    call(&mut caller, callee.me(), b"", true).unwrap();
    domain.bury(callee);
    assert_eq!(sorts(&domain.turn(&mut caller)), [Sort::Reset(Reason::NotStarted)]);
}

#[test]
fn a_retry_does_not_take_the_index_of_a_call_whose_reset_is_still_to_come() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, callee) = domain.pair();
    let spare = domain.admit(3, LIMITS);
    let calls = [(); 2].map(|()| call(&mut caller, callee.me(), b"", true).unwrap());
    domain.bury(callee);
    caller.refresh(0);
    let mut scratch = Scratch::default();
    assert_eq!(next_seen(&mut caller, &mut scratch).unwrap().stream, calls[0]);
    assert_ne!(call(&mut caller, spare.me(), b"", true).unwrap().index(), calls[1].index());
    assert_eq!(next_seen(&mut caller, &mut scratch).unwrap().stream, calls[1]);
}

#[test]
fn a_descriptor_from_an_earlier_generation_is_rejected() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, mut callee) = domain.pair();
    let to = callee.me();
    let mut send_and_find_descriptor = || {
        let frame = memory.peek(layout::written(0)) as usize;
        call(&mut caller, to, text(0, 9_000), true).unwrap();
        caller.flush(|_| {});
        layout::ring_data(0) + frame + 3
    };
    let stale = memory.peek(send_and_find_descriptor());
    assert_eq!(domain.turn(&mut callee).len(), 1);
    let place = send_and_find_descriptor();
    assert_eq!(memory.peek(place) as u32, stale as u32, "the same buffer is queued again");
    memory.scribble(place, stale);

    assert_eq!(sorts(&domain.turn(&mut callee)), [Sort::Reset(Reason::Failed)]);
    assert_eq!(sorts(&domain.turn(&mut caller)), vec![Sort::Reset(Reason::Failed); 2]);
    assert_eq!(domain.buffers_in_use(), 0);
    // Both live, so they get a new link.
    domain.connect(&mut caller, &mut callee);
}

#[test]
fn slots_and_links_are_reused_and_inherit_nothing() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let mut caller = domain.admit(1, LIMITS);
    for round in 0..LINKS + 10 {
        let mut callee = domain.admit(2, LIMITS);
        let resets = domain.turn(&mut caller).len();
        assert_eq!(resets, if round == 0 { 0 } else { 2 });
        call(&mut caller, callee.me(), text(round, 8), true).unwrap();
        domain.turn(&mut caller);
        assert_eq!(domain.deliver_one(&mut caller, &mut callee).body, text(round, 8));
        // This one is left in the ring.
        call(&mut caller, callee.me(), text(0, 3_000), true).unwrap();
        domain.flush(&mut caller);
    }
    assert_eq!((domain.buffers_in_use(), domain.usage().links), (1, 1));
}
