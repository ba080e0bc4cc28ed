//! One shared word. Every access to a pool's bookkeeping passes through here.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
#[cfg(not(loom))]
use core::sync::atomic::{AtomicU64, fence};
#[cfg(loom)]
use loom::sync::atomic::{AtomicU64, fence};

#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Word(AtomicU64);

impl Word {
    #[inline]
    pub fn load(&self) -> u64 {
        self.0.load(Acquire)
    }

    #[inline]
    pub fn store(&self, value: u64) {
        #[cfg(feature = "stop")]
        if !crate::stop::allows_write() {
            return;
        }
        self.0.store(value, Release);
    }

    /// For a ring's contents, which its cursors order.
    #[inline]
    pub fn load_unordered(&self) -> u64 {
        self.0.load(Relaxed)
    }

    #[inline]
    pub fn store_unordered(&self, value: u64) {
        #[cfg(feature = "stop")]
        if !crate::stop::allows_write() {
            return;
        }
        self.0.store(value, Relaxed);
    }

    #[inline]
    pub fn replace(&self, old: u64, new: u64) -> bool {
        #[cfg(feature = "stop")]
        if !crate::stop::allows_write() {
            return false;
        }
        self.0.compare_exchange(old, new, AcqRel, Acquire).is_ok()
    }
}

/// Keeps a later load from passing an earlier store. Sleeper and waker each need it, or a wake-up is lost.
#[inline]
pub(crate) fn full_barrier() {
    fence(SeqCst);
}
