//! Clocks and timers.

use crate::gate;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem::ManuallyDrop;
use std::task::{Poll, Waker};
use std::time::{Duration, SystemTime};

/// When a timer is due, and a number that tells apart those due together.
type Key = (u64, u64);

thread_local! {
    static TIMERS: ManuallyDrop<RefCell<BTreeMap<Key, Waker>>> = const { ManuallyDrop::new(RefCell::new(BTreeMap::new())) };
    static TIMERS_MADE: Cell<u64> = const { Cell::new(0) };
    /// The monotonic and the wall clock at the last crossing, in nanoseconds.
    static CLOCKS: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
}

/// The time when this batch of work arrived. Unlike `SystemTime::now`, it costs no system call.
#[inline]
pub fn now() -> SystemTime {
    match CLOCKS.get() {
        (_, 0) => SystemTime::now(),
        (_, unix) => SystemTime::UNIX_EPOCH + Duration::from_nanos(unix),
    }
}

/// Waits for at least `duration`, while other handlers run.
pub async fn sleep(duration: Duration) {
    struct Timer(Key);
    impl Drop for Timer {
        fn drop(&mut self) {
            TIMERS.with(|timers| timers.borrow_mut().remove(&self.0));
        }
    }
    let due = gate::monotonic_now().saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX));
    let timer = Timer((due, TIMERS_MADE.replace(TIMERS_MADE.get() + 1)));
    poll_fn(|context| {
        if CLOCKS.get().0 >= due {
            return Poll::Ready(());
        }
        TIMERS.with(|timers| timers.borrow_mut().insert(timer.0, context.waker().clone()));
        Poll::Pending
    })
    .await;
}

#[inline]
pub(crate) fn next_timer() -> u64 {
    TIMERS.with(|timers| timers.borrow().first_key_value().map_or(u64::MAX, |((due, _), _)| *due))
}

#[inline]
pub(crate) fn advance(now: u64, unix_now: u64) {
    CLOCKS.set((now, unix_now));
    while next_timer() <= now {
        if let Some((_, waker)) = TIMERS.with(|timers| timers.borrow_mut().pop_first()) {
            waker.wake();
        }
    }
}
