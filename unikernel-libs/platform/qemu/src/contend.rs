//! A test kernel. Two VMs that share a pool and a control region race on atomics, then on sleep and wake-up.
//!
//! Functions can never touch the same word, so only runtimes can show that an emulator keeps LOCK and fences.

use crate::console;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use sure_platform::Platform;
use sure_pool::Peer;

const INCREMENTS: u64 = 5_000_000;
const ROUND_TRIPS: u64 = 30_000;

pub fn run(mut machine: impl Platform) -> ! {
    let (pool, words) = (machine.pool(), machine.control_pipes());
    let (arrivals, total, turn) = (&words[0], &words[8], &words[16]);
    let side = u64::from(crate::ivshmem::POOL.own_id()) - 1;
    let [me, other] =
        [side, 1 - side].map(|side| Peer::new(1025 + side as u32).expect("the ids are 1 and 2"));

    arrivals.fetch_add(1, AcqRel);
    while arrivals.load(Acquire) < 2 {}
    for _ in 0..INCREMENTS / 2 {
        total.fetch_add(1, AcqRel);
        let mut seen = total.load(Acquire);
        while let Err(newer) = total.compare_exchange(seen, seen + 1, AcqRel, Acquire) {
            seen = newer;
        }
    }

    // No alarm is set, so one lost wake-up hangs both VMs.
    let mut sleeps = 0_u64;
    for round in 0..ROUND_TRIPS {
        let mine = 2 * round + side;
        // Spins of many lengths move the announcement across the other side's write.
        let _ = (0..round * 7 % 400).any(|_| turn.load(Acquire) == mine);
        while turn.load(Acquire) != mine {
            pool.announce_sleep(me);
            if turn.load(Acquire) != mine {
                sleeps += 1;
                machine.idle();
                machine.take_interrupts();
            }
            pool.announce_awake(me);
        }
        turn.store(mine + 1, Release);
        if pool.claim_doorbell(other) {
            machine.ring(other.slot());
        }
    }
    console::stop(0, format_args!("increments {INCREMENTS} turns {ROUND_TRIPS} sleeps {sleeps}"))
}
