//! What `std` needs of the system.

use crate::Outcome;
use std::collections::hash_map::RandomState;
use std::hash::BuildHasher;
use std::hint::black_box;
use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Barrier, Condvar, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

/// Eight threads add to one total under a mutex, and to floats and thread-locals of their own.
pub fn threads() -> Outcome {
    thread_local!(static OWN: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });
    let (total, barrier, (sender, receiver)) = (Mutex::new(0), Barrier::new(8), mpsc::channel());
    thread::scope(|scope| {
        for step in 1..=8 {
            let (total, barrier, sender) = (&total, &barrier, sender.clone());
            scope.spawn(move || {
                barrier.wait();
                let mut float = 0.0;
                for _ in 0..200_000 {
                    *total.lock().unwrap() += 1;
                    float += black_box(step as f64);
                    OWN.set(black_box(OWN.get() + step));
                }
                sender.send(float == 200_000.0 * step as f64 && OWN.get() == 200_000 * step).unwrap();
            });
        }
    });
    Ok(format!("{} {}", total.lock().unwrap(), receiver.try_iter().filter(|intact| *intact).count()))
}

/// Two threads take turns by spinning, which ends only if each is preempted.
pub fn preemption() -> Outcome {
    let turn = AtomicU64::new(0);
    let play = |first: u64| {
        for mine in (first..20).step_by(2) {
            while turn.load(Relaxed) != mine {}
            turn.store(mine + 1, Relaxed);
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| play(1));
        play(0);
    });
    Ok(turn.into_inner().to_string())
}

pub fn clocks() -> Outcome {
    let (start, span) = (Instant::now(), Duration::from_millis(20));
    thread::sleep(span);
    let lock = Mutex::new(());
    let timed_out =
        Condvar::new().wait_timeout_while(lock.lock().unwrap(), span, |()| true).unwrap().1.timed_out();
    let unix = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs();
    Ok(format!(
        "{timed_out} {} {} {}",
        start.elapsed() >= 2 * span,
        unix(SystemTime::now()),
        unix(sure::now())
    ))
}

pub fn random() -> Outcome {
    let mut bytes = [0; 8];
    std::fs::File::open("/dev/urandom").unwrap().read_exact(&mut bytes).unwrap();
    Ok(format!("{} {}", RandomState::new().hash_one(0), u64::from_le_bytes(bytes)))
}

/// Grows a vector to that many MiB, which moves it several times, and checks it.
pub fn memory(mebibytes: usize) -> Outcome {
    let mut words = Vec::new();
    for index in 0..mebibytes << 17 {
        words.push(black_box(index));
    }
    Ok(words.iter().enumerate().all(|(index, word)| index == *word).to_string())
}

pub fn recurse() -> Outcome {
    fn down(depth: u64) -> u64 {
        let frame = black_box([depth; 64]);
        if black_box(true) { down(depth + 1) + frame[7] } else { 0 }
    }
    Ok(down(0).to_string())
}

pub fn unknown_call() -> Outcome {
    // SAFETY: with a null path, Linux itself would only fail.
    let result = unsafe { libc::syscall(libc::SYS_swapoff, 0) };
    Ok(format!("{result} {}", std::io::Error::last_os_error().raw_os_error().unwrap()))
}

pub fn print(lines: usize) -> Outcome {
    for line in 0..lines {
        println!("line {line} {:x<200}", "");
    }
    Ok(String::new())
}
