//! A cache of small blocks in front of the system's allocator.
//!
//! Handlers allocate in bursts of a whole batch, which overflow the C library's own cache, and under
//! emulation each call into it is dear. Turn off the `allocator` feature to bring your own.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

const STEP: usize = 16;
const CLASSES: usize = 64;
/// The most bytes that the cache holds.
const CAPACITY: usize = 4 << 20;

struct Cache {
    /// For each size, a list of free blocks. Each block holds the address of the next.
    free: [Cell<*mut u8>; CLASSES],
    /// Stays 0 on threads other than the handlers', which would lose their blocks when they exit.
    room: Cell<usize>,
}

thread_local! {
    static CACHE: Cache = const { Cache { free: [const { Cell::new(ptr::null_mut()) }; CLASSES], room: Cell::new(0) } };
}

pub fn cache_on_this_thread() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| CACHE.with(|cache| cache.room.set(CAPACITY)));
}

/// The list for a layout, and the layout that all its blocks have.
#[inline(always)]
fn class_of(layout: Layout) -> Option<(usize, Layout)> {
    let class = layout.size().wrapping_sub(1) / STEP;
    // SAFETY: the size is small and the alignment a power of two.
    (class < CLASSES && layout.align() <= STEP)
        .then(|| (class, unsafe { Layout::from_size_align_unchecked((class + 1) * STEP, STEP) }))
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: every block is the system's, always with its class's layout, and is on a list only while free.
unsafe impl GlobalAlloc for Allocator {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: no layout is empty, and a listed block holds the next one's address.
        unsafe {
            let Some((class, layout)) = class_of(layout) else { return System.alloc(layout) };
            CACHE.with(|cache| {
                let block = cache.free[class].get();
                if block.is_null() {
                    return System.alloc(layout);
                }
                cache.free[class].set(block.cast::<*mut u8>().read());
                cache.room.set(cache.room.get() + layout.size());
                block
            })
        }
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is ours again, and is large and aligned enough for an address.
        unsafe {
            let Some((class, layout)) = class_of(layout) else { return System.dealloc(block, layout) };
            CACHE.with(|cache| {
                let Some(room) = cache.room.get().checked_sub(layout.size()) else {
                    return System.dealloc(block, layout);
                };
                cache.room.set(room);
                block.cast::<*mut u8>().write(cache.free[class].replace(block));
            });
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout is not empty. The system knows which of its pages are zero already.
        unsafe { System.alloc_zeroed(class_of(layout).map_or(layout, |(_, layout)| layout)) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block and the new size. Only what both blocks hold is copied.
        unsafe {
            let resized = Layout::from_size_align_unchecked(size, layout.align());
            match (class_of(layout), class_of(resized)) {
                (None, None) => System.realloc(block, layout, size),
                (old, new) if old == new => block,
                _ => {
                    let moved = self.alloc(resized);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn blocks_are_reused_and_keep_their_bytes_as_they_grow_and_shrink() {
        super::cache_on_this_thread();
        let place_of = |len: usize| {
            let block = std::hint::black_box(Vec::<u8>::with_capacity(len));
            block.as_ptr().addr()
        };
        assert_eq!(place_of(40), place_of(48));

        let mut vectors = vec![Vec::new(); 8];
        for len in (0..3000).chain((0..3000).rev()) {
            for (fill, vector) in vectors.iter_mut().enumerate() {
                vector.resize(len, fill as u8);
                vector.shrink_to_fit();
                assert!(vector.iter().all(|byte| *byte == fill as u8));
            }
        }
        assert_eq!(vec![0_u8; 48], [0; 48]);
    }
}
