//! Signals that have been sent and not taken.

use crate::signal::{Cause, bit};
use alloc::vec::Vec;
use linux_raw_sys::general::{SI_TIMER, SIGRTMIN};

/// Past this many, a real-time signal is not queued behind another of its number.
const MAX_QUEUED: usize = 256;

#[derive(Default)]
pub struct Pending {
    set: u64,
    /// Oldest first.
    queue: Vec<(u32, Cause)>,
}

impl Pending {
    #[inline]
    pub fn set(&self) -> u64 {
        self.set
    }

    /// A standard signal merges with one of its number, and a timer's with that timer's last. False if there
    /// is no room.
    pub fn add(&mut self, signal: u32, cause: Cause) -> bool {
        let merges = |(number, earlier): &(u32, Cause)| {
            *number == signal && if cause.code == SI_TIMER { *earlier == cause } else { signal < SIGRTMIN }
        };
        if self.queue.iter().any(merges) {
            return true;
        }
        if self.set & bit(signal) != 0 && self.queue.len() >= MAX_QUEUED {
            return false;
        }
        self.set |= bit(signal);
        self.queue.push((signal, cause));
        true
    }

    /// The oldest with the lowest number.
    pub fn take(&mut self, among: u64) -> Option<(u32, Cause)> {
        let lowest = (self.set & among).trailing_zeros() + 1;
        let taken = self.queue.remove(self.queue.iter().position(|(signal, _)| *signal == lowest)?);
        self.set = self.queue.iter().fold(0, |set, (signal, _)| set | bit(*signal));
        Some(taken)
    }

    pub fn discard(&mut self, set: u64) {
        self.set &= !set;
        self.queue.retain(|(signal, _)| set & bit(*signal) == 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_refuses_repeats_and_still_takes_other_signals() {
        let mut pending = Pending::default();
        let cause = |value| Cause { code: -1, detail: [0, value] };
        assert_eq!((0..1_000).filter(|value| pending.add(SIGRTMIN, cause(*value))).count(), MAX_QUEUED);
        assert!(pending.add(1, cause(7)) && pending.add(1, cause(8)));
        let taken = [(); 3].map(|()| pending.take(!0).map(|(signal, cause)| (signal, cause.detail[1])));
        assert_eq!(taken, [(1, 7), (SIGRTMIN, 0), (SIGRTMIN, 1)].map(Some));
    }
}
