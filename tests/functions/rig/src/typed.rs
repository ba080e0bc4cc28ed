//! A typed service, and its callers.

use crate::Outcome;
use std::cell::Cell;
use std::time::Duration;
use sure::Error;
use sure::rpc::{Client, Method, Server};

#[derive(prost::Message)]
struct Note {
    #[prost(uint64, tag = "1")]
    number: u64,
    #[prost(bytes = "vec", tag = "2")]
    bytes: Vec<u8>,
}

const DOUBLE: Method<Note, Note> = Method::new("/rig.Typed/Double");
const FAIL: Method<Note, Note> = Method::new("/rig.Typed/Fail");
/// Answers once `number` calls have been in it together.
const GATHER: Method<Note, Note> = Method::new("/rig.Typed/Gather");
/// Never answers.
const WAIT: Method<Note, Note> = Method::new("/rig.Typed/Wait");
/// Counts the calls in `Wait`.
const WAITING: Method<(), Note> = Method::new("/rig.Typed/Waiting");
const TYPED: Client = Client::new("typed");

thread_local! {
    static GATHERED: Cell<u64> = const { Cell::new(0) };
    static IN_WAIT: Cell<u64> = const { Cell::new(0) };
}

fn note(number: u64) -> Note {
    Note { number, bytes: Vec::new() }
}

pub fn serve() -> ! {
    struct Waiter;
    impl Drop for Waiter {
        fn drop(&mut self) {
            IN_WAIT.set(IN_WAIT.get() - 1);
        }
    }
    Server::new()
        .on(DOUBLE, async |given: Note| Ok(Note { number: 2 * given.number, ..given }))
        .on(FAIL, async |given: Note| Err(Error::new(given.number as u16, "as asked")))
        .on(GATHER, async |given: Note| {
            GATHERED.set(GATHERED.get() + 1);
            while GATHERED.get() < given.number {
                sure::sleep(Duration::from_millis(1)).await;
            }
            Ok(note(1))
        })
        .on(WAIT, async |_: Note| {
            IN_WAIT.set(IN_WAIT.get() + 1);
            let _waiter = Waiter;
            std::future::pending().await
        })
        .on(WAITING, async |()| Ok(note(IN_WAIT.get())))
        .serve()
}

async fn total(calls: Vec<sure::rpc::Call<Note>>) -> Outcome {
    let mut total = 0;
    for call in calls {
        total += call.await?.number;
    }
    Ok(total.to_string())
}

pub async fn sum(count: usize) -> Outcome {
    total((0..count as u64).map(|number| TYPED.call(DOUBLE, &note(number))).collect()).await
}

pub async fn gather(count: usize) -> Outcome {
    total((0..count).map(|_| TYPED.call(GATHER, &note(count as u64))).collect()).await
}

pub async fn large(len: usize) -> Outcome {
    let sent = Note { number: 0, bytes: (0..len).map(|index| (index % 251) as u8).collect() };
    Ok((TYPED.call(DOUBLE, &sent).await?.bytes == sent.bytes).to_string())
}

pub async fn refusals() -> Outcome {
    let calls = [
        TYPED.call(FAIL, &note(409)),
        TYPED.call(Method::new("/rig.Typed/Missing"), &note(0)),
        Client::new("nobody").call(DOUBLE, &note(0)),
    ];
    let mut lines = String::new();
    for call in calls {
        lines += &format!("{}\n", call.await.unwrap_err());
    }
    Ok(lines)
}

pub async fn timeout() -> Outcome {
    total(vec![TYPED.with_timeout(Duration::from_millis(50)).call(WAIT, &note(0))]).await
}

pub async fn wait() -> Outcome {
    total(vec![TYPED.call(WAIT, &note(0))]).await
}

/// Streams are ordered, so each count is taken after the step before it.
pub async fn abandon() -> Outcome {
    let task = sure::spawn(TYPED.call(WAIT, &note(0)));
    let during = waiting().await?;
    drop(task);
    Ok(during)
}

pub async fn waiting() -> Outcome {
    total(vec![TYPED.call(WAITING, &())]).await
}
