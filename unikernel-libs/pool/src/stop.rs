//! For tests only: stops a peer between two shared writes. Its code runs on, but its writes vanish.

extern crate std;

use core::cell::Cell;

std::thread_local! {
    static FUSE: Cell<u64> = const { Cell::new(u64::MAX) };
}

/// Runs `peer`. Each write takes one from `fuse`; the one that brings it to 0 vanishes, as do all later ones.
pub fn with_fuse<T>(fuse: &mut u64, peer: impl FnOnce() -> T) -> T {
    let outer = FUSE.replace(*fuse);
    let result = peer();
    *fuse = FUSE.replace(outer);
    result
}

/// Counts one write, or another effect such as a doorbell, and says whether it happens.
pub fn allows_write() -> bool {
    FUSE.set(FUSE.get().saturating_sub(1));
    FUSE.get() > 0
}
