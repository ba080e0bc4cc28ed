//! Garbage in a pool may end calls, but harms no process.

use crate::seeded;
use crate::support::{domain::*, heap, script};
use proptest::{collection::vec, prelude::*};
use sure_channel::{Body, Call, Limits, Reason};
use sure_pool::PrivateMemory;
use sure_pool::layout::{self, LINKS, WORDS};

proptest! {
    #![proptest_config(seeded::config(1_000))]

    #[test]
    fn garbage_causes_no_panic_loop_or_growth_and_new_peers_recover(script in vec(any::<u8>(), 0..2_000)) {
        let peak = heap::peak_during(|| script::run_with_garbage(&script));
        prop_assert!(peak - WORDS * 8 < 16 << 20, "{peak} bytes");
    }
}

#[test]
fn forged_links_do_not_multiply_what_an_endpoint_stores() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (_forger, mut victim) = domain.pair();
    // On each link, a request with the highest index.
    let request = [1 | 1 << 8, 1 << 63 | (Limits::MAX as u64 - 1), NEVER];
    for link in 1..LINKS {
        memory.scribble(layout::link_ends(link), memory.peek(layout::link_ends(0)));
        memory.scribble(layout::written(2 * link), 3);
        (0..3).for_each(|at| memory.scribble(layout::ring_data(2 * link) + at, request[at]));
    }
    domain.restart_keeper();
    let peak = heap::peak_during(|| drop(domain.turn(&mut victim)));
    assert_eq!(victim.open_requests(), 1);
    assert!(peak < 4 << 20, "{peak} bytes");
}

#[test]
fn a_link_that_garbage_gave_to_others_is_left_to_them() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, callee) = domain.pair();
    let (mut third, mut fourth) = (domain.admit(3, LIMITS), domain.admit(4, LIMITS));
    call(&mut caller, callee.me(), b"", true).unwrap();
    domain.flush(&mut caller);
    memory.scribble(layout::link_ends(0), 0);
    memory.scribble(layout::wish(1, 2), 0);
    domain.connect(&mut third, &mut fourth);
    call(&mut third, fourth.me(), b"", true).unwrap();

    domain.restart_keeper();
    assert_eq!(sorts(&domain.turn(&mut caller)), [Sort::Reset(Reason::Failed)]);
    assert!(matches!(domain.deliver_one(&mut third, &mut fourth).what, Sort::Request { .. }));
}

#[test]
fn the_keeper_repairs_a_garbled_occupant() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, mut callee) = (domain.admit(1, LIMITS), domain.admit(2, LIMITS));
    memory.scribble(layout::occupant(1), 0);
    domain.connect(&mut caller, &mut callee);
    assert!(domain.turn(&mut caller).is_empty());
    call(&mut callee, caller.me(), b"", true).unwrap();
}

#[test]
fn an_erased_wish_is_made_again() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, mut callee) = (domain.admit(1, LIMITS), domain.admit(2, LIMITS));
    call(&mut caller, callee.me(), b"", true).unwrap();
    memory.scribble(layout::wish(1, 2), 0);
    for _ in 0..2 {
        domain.restart_keeper();
        assert!(domain.turn(&mut caller).is_empty());
    }
    assert!(matches!(domain.deliver_one(&mut caller, &mut callee).what, Sort::Request { .. }));
}

#[test]
fn a_head_past_the_limit_reaches_no_owner() {
    let memory = PrivateMemory::default();
    let mut domain = Domain::new(&memory);
    let (mut caller, mut callee) = domain.pair();
    let shape = layout::ring_data(0) + memory.peek(layout::written(0)) as usize;
    let call = Call { head: text(0, sure_abi::MAX_HEAD), ..plain(callee.me()) };
    caller.call(&call, Body::Bytes(text(0, 16)), true).unwrap();
    domain.flush(&mut caller);
    // The frame keeps its size: one word of the body becomes head.
    memory.scribble(shape, memory.peek(shape) + (8 << 32) - (8 << 48));
    assert!(domain.turn(&mut callee).is_empty());
    assert_eq!(sorts(&domain.turn(&mut caller)), [Sort::Reset(Reason::Failed)]);
}
