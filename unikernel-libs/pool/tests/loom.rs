//! The pool's protocols under every order of their threads, on a tiny layout:
//!
//!     RUSTFLAGS='--cfg loom' cargo test --profile loom -p sure-pool --test loom
//!
//! The keeper always runs on the main thread. It loads a word before it stores to it, and loom then misses
//! the race with a load of a thread that ran earlier.
#![cfg(loom)]

mod support;

use loom::thread::{spawn, yield_now};
use support::{link, peer};
use sure_pool::layout::{self, RING_WORDS};
use sure_pool::{Allocator, Keeper, LinkEnd, Peer, Pool, PrivateMemory, Purpose, Segment, Sink};

/// Loom's threads cannot borrow, so each run leaks its few words.
fn check(model: fn(&'static PrivateMemory, Pool<'static>, [Peer; 2])) {
    loom::model(move || {
        let memory: &PrivateMemory = Box::leak(Box::default());
        model(memory, memory.pool(), [peer(1, 1), peer(1, 2)]);
    });
}

fn take_word(end: &mut LinkEnd) -> Option<u64> {
    let mut word = [[0; 8]];
    end.consumer.refresh().unwrap();
    end.consumer.take(&mut word).ok().map(|()| u64::from_le_bytes(word[0]))
}

#[test]
fn a_ring_delivers_in_order_across_its_wrap() {
    const LAST: u64 = RING_WORDS as u64 + 1;
    check(|_, pool, peers| {
        let (_, [mut from, mut to]) = link(pool, peers);
        let producer = spawn(move || {
            for word in 1..=LAST {
                while !from.producer.has_room(1).unwrap() {
                    yield_now();
                }
                from.producer.put(word);
                from.producer.publish();
            }
        });
        let mut expected = 1;
        while expected <= LAST {
            let Some(word) = take_word(&mut to) else {
                yield_now();
                continue;
            };
            assert_eq!(word, expected);
            to.consumer.publish();
            expected += 1;
        }
        producer.join().unwrap();
    });
}

#[test]
fn a_sleeper_sees_the_work_or_is_rung() {
    check(|_, pool, peers| {
        let (_, [mut from, mut to]) = link(pool, peers);
        let waker = spawn(move || {
            from.producer.put(1);
            from.producer.publish();
            pool.claim_doorbell(peers[1])
        });
        pool.announce_sleep(peers[1]);
        let saw_work = take_word(&mut to).is_some();
        assert!(waker.join().unwrap() || saw_work);
    });
}

#[test]
fn of_two_wakers_exactly_one_rings() {
    check(|_, pool, [sleeper, _]| {
        pool.announce_sleep(sleeper);
        let other = spawn(move || pool.claim_doorbell(sleeper));
        assert_ne!(pool.claim_doorbell(sleeper), other.join().unwrap());
    });
}

#[test]
fn a_stalled_producer_sees_the_room_or_is_rung() {
    check(|_, pool, peers| {
        let (_, [mut from, mut to]) = link(pool, peers);
        (0..RING_WORDS).for_each(|_| from.producer.put(1));
        from.producer.publish();
        let consumer = spawn(move || {
            take_word(&mut to).unwrap();
            to.consumer.publish() && pool.claim_doorbell(peers[0])
        });
        from.producer.set_stalled(true);
        pool.announce_sleep(peers[0]);
        let saw_room = from.producer.has_room(1).unwrap();
        assert!(consumer.join().unwrap() || saw_room);
    });
}

#[test]
fn of_two_allocators_exactly_one_gets_the_last_buffer() {
    check(|_, pool, peers| {
        let racers = peers.map(|peer| spawn(move || Allocator::new(pool, peer).allocate(Purpose::Call)));
        assert_eq!(racers.into_iter().filter_map(|racer| racer.join().unwrap()).count(), 1);
    });
}

/// The sender dies after its hand-over, and the keeper looks while the receiver claims.
#[test]
fn the_keeper_leaves_a_dead_senders_buffer_to_its_receiver() {
    check(|_, pool, peers| {
        let (_, [from, to]) = link(pool, peers);
        let buffer = Allocator::new(pool, peers[0]).allocate(Purpose::Call).unwrap();
        let descriptor = from.hand_over(Segment { buffer, offset: 0, len: 1 });
        let receiver = spawn(move || {
            let claimed = to.claim(descriptor).is_ok();
            to.release();
            claimed
        });
        let keeper = Keeper::new(pool, &peers[1..], |_| {});
        assert!(receiver.join().unwrap());
        keeper.serve(|_| {});
        assert_eq!((keeper.usage().free, keeper.usage().links), (0, 0));
    });
}

/// The receiver is dead, and the keeper looks while the sender hands over and lets go.
#[test]
fn a_buffer_handed_to_a_dead_peer_is_reclaimed_only_after_the_release() {
    check(|_, pool, peers| {
        let (_, [from, _]) = link(pool, peers);
        let buffer = Allocator::new(pool, peers[0]).allocate(Purpose::Call).unwrap();
        let sender = spawn(move || {
            from.hand_over(Segment { buffer, offset: 0, len: 1 });
            from.release();
        });
        let keeper = Keeper::new(pool, &peers[..1], |_| {});
        assert_eq!(keeper.usage().free == 1, keeper.usage().links == 0);
        sender.join().unwrap();
        keeper.serve(|_| {});
        assert_eq!((keeper.usage().free, keeper.usage().links), (1, 0));
    });
}

/// Both have let go of the only link, and the keeper makes it anew while one of them looks.
#[test]
fn a_reused_link_is_found_clean_or_not_at_all() {
    check(|memory, pool, peers| {
        let (keeper, [mut first, mut second]) = link(pool, peers);
        for end in [&mut first, &mut second] {
            end.producer.put(1);
            end.producer.publish();
        }
        first.release();
        second.release();
        let looker = spawn(move || {
            let Some(mut end) = pool.links_of(peers[0]).next() else { return };
            assert_eq!(take_word(&mut end), None);
            assert!(!end.is_closing() && !end.is_lost());
            assert_eq!(memory.peek(layout::written(0)), 0);
        });
        keeper.serve(|_| {});
        looker.join().unwrap();
        assert_eq!(pool.links_of(peers[0]).count(), 1);
    });
}

/// As above, but the other side is dead, and the link goes to its successor.
#[test]
fn a_released_link_is_not_found_again_while_it_goes_to_others() {
    check(|_, pool, [me, dead]| {
        let (_, [mine, _]) = link(pool, [me, dead]);
        mine.release();
        let successor = peer(2, 2);
        pool.wish_for_link(successor, me);
        let looker = spawn(move || pool.links_of(me).all(|end| end.peer == successor));
        Keeper::new(pool, &[me, successor], |_| {});
        assert!(looker.join().unwrap());
    });
}
