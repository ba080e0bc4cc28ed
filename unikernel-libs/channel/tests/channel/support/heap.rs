//! Measures how much of the heap a thread uses.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// Bytes in use, and their peak.
    static USE: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Measured;

#[global_allocator]
static HEAP: Measured = Measured;

fn count(bytes: isize) {
    let (now, peak) = USE.get();
    USE.set((now + bytes, peak.max(now + bytes)));
}

// SAFETY: every request goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Measured {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the contract is our caller's.
        unsafe { System.alloc(layout) }
    }

    // The default would touch every page of a pool.
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the contract is our caller's.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the contract is our caller's.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The most bytes that `work` held at once.
pub fn peak_during(work: impl FnOnce()) -> usize {
    USE.set((0, 0));
    work();
    USE.get().1 as usize
}
