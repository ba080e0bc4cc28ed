//! A waker that is only a task's number: no allocation and no reference count.
#![allow(unsafe_code)]

use crate::executor::{self, TaskId};
use std::task::{RawWaker, RawWakerVTable, Waker};

static VTABLE: RawWakerVTable = RawWakerVTable::new(|task| RawWaker::new(task, &VTABLE), wake, wake, |_| {});

fn wake(task: *const ()) {
    executor::wake(TaskId(task.addr() as u64));
}

#[inline]
pub fn for_task(task: TaskId) -> Waker {
    // SAFETY: the data is a plain number that owns nothing, and `executor::wake` works from any thread.
    unsafe { Waker::new(std::ptr::without_provenance(task.0 as usize), &VTABLE) }
}

#[inline]
pub fn wake_if_any(waiter: Option<Waker>) {
    if let Some(waker) = waiter {
        waker.wake();
    }
}
