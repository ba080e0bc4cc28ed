//! Stops a process between each two of its shared writes and doorbells.

use crate::support::actor::Plan;
use crate::support::world::{KEEPER, World};
use sure_pool::PrivateMemory;

const CALLER: usize = 0;
const CALLEE: usize = 1;
const BYSTANDER: usize = 2;

/// Makes links, sends inline and by buffer, needs credit, and retires a link. False if the victim outlived it.
fn stops_at(victim: usize, write: u64, replaces_at_once: bool) -> bool {
    let memory = PrivateMemory::default();
    let mut world = World::new(&memory);
    (world.fuses[victim], world.replaces_at_once) = (write, replaces_at_once);
    let small = Plan { key: 0, request_len: 20, response_len: 20, piece_len: 20 };
    world.order(CALLER, CALLEE, small);
    world.order(BYSTANDER, CALLEE, small);
    world.order(CALLER, BYSTANDER, small);
    world.settle();
    world.assert_sound();

    let large = Plan { key: 3, request_len: 150_000, response_len: 150_000, piece_len: 70_000 };
    for (from, to) in [(CALLER, CALLEE), (CALLER, BYSTANDER), (BYSTANDER, CALLEE)] {
        world.order(from, to, large);
    }
    for _ in 0..12 {
        world.round();
    }
    world.replace(BYSTANDER);
    world.order(CALLER, BYSTANDER, small);
    world.settle();
    world.assert_sound();

    // A replacement has a fresh fuse.
    let stopped = world.fuses[victim] > write;
    world.assert_serves();
    stopped
}

fn stop_at_every_write(victim: usize) {
    for replaces_at_once in [true, false] {
        let stops = (1..).take_while(|write| stops_at(victim, *write, replaces_at_once)).count();
        assert!(stops > 50, "the scenario has only {stops} writes");
    }
}

#[test]
fn a_caller_may_stop_at_any_write() {
    stop_at_every_write(CALLER);
}

#[test]
fn a_callee_may_stop_at_any_write() {
    stop_at_every_write(CALLEE);
}

#[test]
fn the_keeper_may_stop_at_any_write() {
    stop_at_every_write(KEEPER);
}
