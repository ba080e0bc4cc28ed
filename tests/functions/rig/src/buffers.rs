//! Buffers and their keys.

use crate::Outcome;
use std::cell::RefCell;
use sure::{Buffer, Request};

thread_local!(static HOARD: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) });

fn peek(address: *const u8) -> Outcome {
    let byte: u8;
    // SAFETY: the read either faults, which the test expects, or changes nothing.
    unsafe { std::arch::asm!("mov {}, [{}]", out(reg_byte) byte, in(reg) address) };
    Ok(format!("read {byte}"))
}

/// Has the probe send that many bytes, and says how they arrive.
pub async fn arrival(request: Request) -> Outcome {
    let target = request.path().replace("arrival", "bytes");
    let mut body = Request::new("GET", "probe", &target).send().await?.into_body();
    let chunk = body.chunk().await?.unwrap();
    Ok(format!("{} {}", chunk.len(), if chunk.is_shared() { "shared" } else { "copied" }))
}

pub async fn read_sent(only_drop: bool) -> Outcome {
    let buffer = Buffer::zeroed(100_000).await;
    let address = &raw const buffer[99_999];
    println!("{}, at {address:p}", peek(address)?);
    let request = Request::new("POST", "probe", "/status/204");
    let request = if only_drop {
        drop(buffer);
        request
    } else {
        request.with_body(buffer)
    };
    request.send().await?;
    peek(address)
}

/// Reads the gate's own code.
pub fn read_runtime() -> Outcome {
    // SAFETY: the auxiliary vector has the gate's table, whose second word is an entry's address.
    peek(unsafe { *(libc::getauxval(0x5355_5245) as *const *const u8).add(1) })
}

/// Takes shared buffers until it gets no more, and says how many it holds.
pub async fn hoard() -> Outcome {
    loop {
        let buffer = Buffer::zeroed(64 << 10).await;
        if !buffer.is_shared() {
            return Ok(HOARD.with_borrow(Vec::len).to_string());
        }
        HOARD.with_borrow_mut(|hoard| hoard.push(buffer));
    }
}

pub fn release() -> Outcome {
    Ok(HOARD.take().len().to_string())
}
