//! HTTP calls to other functions.

use crate::Outcome;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;
use sure::{Body, Request};

pub async fn fetch(service: &str, target: &str) -> Outcome {
    Ok(Request::new("GET", service, target).send().await?.status().to_string())
}

/// Sends each word to the probe's echo only once the one before has come back.
pub async fn converse() -> Outcome {
    let heard = Rc::new(Cell::new(0));
    let count = heard.clone();
    let words = Body::stream(async move |mut writer| {
        for (index, word) in ["one ", "two ", "three "].into_iter().enumerate() {
            while count.get() < index {
                sure::sleep(Duration::from_millis(1)).await;
            }
            writer.write(word).await;
        }
        writer.add_trailer("last", "word");
        Ok(())
    });
    let mut reply = Request::new("POST", "probe", "/echo").with_body(words).send().await?.into_body();
    let mut text = String::new();
    while let Some(chunk) = reply.chunk().await? {
        text += str::from_utf8(&chunk).unwrap();
        heard.set(heard.get() + 1);
    }
    Ok(reply.trailers().fold(text, |text, (name, value)| format!("{text}{name}={}", value.escape_ascii())))
}

/// Echoes `count` bodies of 1 MiB at once, each with bytes of its own, and counts those that come back intact.
pub async fn exchange(service: &str, count: usize) -> Outcome {
    let echo = |fill: u8| {
        let body = Body::stream(async move |mut writer| {
            for _ in 0..16 {
                writer.write(vec![fill; 64 << 10]).await;
            }
            Ok(())
        });
        let pending = Request::new("POST", service, "/echo").with_body(body).send();
        sure::spawn(async move {
            let (mut reply, mut matching) = (pending.await?.into_body(), 0);
            while let Some(chunk) = reply.chunk().await? {
                matching += if *chunk == vec![fill; chunk.len()] { chunk.len() } else { 0 };
            }
            Ok::<_, sure::Error>(matching == 1 << 20)
        })
    };
    let mut intact = 0;
    for task in (0..count).map(|index| echo(index as u8)).collect::<Vec<_>>() {
        intact += usize::from(task.await?);
    }
    Ok(intact.to_string())
}
