//! Work beside the handlers: tasks on their thread, and closures on other threads.

use crate::executor::{self, TaskId};
use crate::waker::wake_if_any;
use std::cell::Cell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::thread;

/// Passes one value to one waiter on this thread.
pub(crate) struct Mailbox<T> {
    value: Cell<Option<T>>,
    waiter: Cell<Option<Waker>>,
}

impl<T> Mailbox<T> {
    pub fn new() -> Rc<Self> {
        Rc::new(Self { value: Cell::new(None), waiter: Cell::new(None) })
    }

    pub fn put(&self, value: T) {
        self.value.set(Some(value));
        wake_if_any(self.waiter.take());
    }

    pub fn poll(&self, context: &Context) -> Poll<T> {
        self.value.take().map_or_else(
            || {
                self.waiter.set(Some(context.waker().clone()));
                Poll::Pending
            },
            Poll::Ready,
        )
    }
}

/// A running task. Awaiting it gives its result, or repeats its panic. Dropping it cancels it.
#[must_use = "dropping a task cancels it; call `detach` to let it run"]
pub struct Task<T> {
    id: Option<TaskId>,
    result: Rc<Mailbox<thread::Result<T>>>,
}

/// Runs `future` side by side with its caller, on the same thread.
pub fn spawn<T: 'static>(future: impl Future<Output = T> + 'static) -> Task<T> {
    let result = Mailbox::new();
    let mailbox = result.clone();
    let task = async move {
        let mut future = pin!(future);
        let turn =
            |context: &mut Context| match catch_unwind(AssertUnwindSafe(|| future.as_mut().poll(context))) {
                Ok(progress) => progress.map(Ok),
                Err(panic) => Poll::Ready(Err(panic)),
            };
        mailbox.put(poll_fn(turn).await);
    };
    let id = executor::add(Box::pin(task), executor::current_request());
    executor::wake(id);
    Task { id: Some(id), result }
}

impl<T> Task<T> {
    /// Lets it run on unwatched. The instance does not wait for it when it is stopped.
    pub fn detach(mut self) {
        self.id = None;
    }
}

impl<T> Future for Task<T> {
    type Output = T;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<T> {
        self.result.poll(context).map(|result| result.unwrap_or_else(|panic| resume_unwind(panic)))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            executor::cancel(id);
        }
    }
}

/// Runs `work` on a new thread, so that handlers go on while it computes or blocks. It cannot be cancelled.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let shared = Arc::new(Mutex::new((None::<thread::Result<T>>, None::<Waker>)));
    let theirs = shared.clone();
    thread::spawn(move || {
        let result = catch_unwind(AssertUnwindSafe(work));
        let mut state = theirs.lock().unwrap_or_else(PoisonError::into_inner);
        state.0 = Some(result);
        wake_if_any(state.1.take());
    });
    let result = poll_fn(|context| {
        let mut state = shared.lock().unwrap_or_else(PoisonError::into_inner);
        state.1 = Some(context.waker().clone());
        state.0.take().map_or(Poll::Pending, Poll::Ready)
    });
    result.await.unwrap_or_else(|panic| resume_unwind(panic))
}
