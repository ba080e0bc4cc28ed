//! The three descriptors that there are. They behave as pipes: input is at its end, and output is the log.

use crate::{Answer, Clock, Errno, Process, World};
use alloc::vec::Vec;
use linux_raw_sys::errno::{EBADF, EINVAL};
use linux_raw_sys::general::*;
use sure_platform::{Memory, PAGE};
use sure_sched::Wait;
use syscalls::x86_64::Sysno;

/// The most that one call writes. The caller is told, and writes the rest.
const MAX_WRITE: usize = 32 << 10;
const MAX_VECTORS: u64 = 1024;
const SYSCALL_LEN: u64 = 2;

pub fn check(descriptor: u64) -> Result<(), Errno> {
    (descriptor as u32 <= 2).then_some(()).ok_or(Errno(EBADF))
}

pub fn fstat(memory: &mut impl Memory, descriptor: u64, address: u64) -> Answer {
    check(descriptor)?;
    let mut status = [0; size_of::<stat>() / 8];
    status[core::mem::offset_of!(stat, st_nlink) / 8] = 1;
    status[core::mem::offset_of!(stat, st_mode) / 8] = u64::from(S_IFIFO | 0o600);
    status[core::mem::offset_of!(stat, st_blksize) / 8] = PAGE;
    memory.write_words(address, &status)?;
    Ok(0)
}

pub fn fcntl(descriptor: u64, command: u64) -> Answer {
    check(descriptor)?;
    match command as u32 {
        F_GETFD | F_SETFD => Ok(0),
        F_GETFL => Ok(if descriptor == 0 { O_RDONLY } else { O_WRONLY }.into()),
        _ => Err(Errno(EINVAL)),
    }
}

impl Process {
    /// `pieces` are addresses and lengths.
    pub(crate) fn write(
        &mut self,
        world: &mut World<impl Memory>,
        call: Sysno,
        descriptor: u64,
        pieces: &[[u64; 2]],
    ) -> Answer {
        if !matches!(descriptor as u32, 1 | 2) {
            return Err(Errno(EBADF));
        }
        let mut bytes = Vec::new();
        for &[address, len] in pieces {
            bytes
                .extend_from_slice(world.memory.bytes(address, (len as usize).min(MAX_WRITE - bytes.len()))?);
        }
        if bytes.is_empty() {
            return Ok(0);
        }
        match world.console.write(descriptor as u32 == 2, &bytes) {
            0 => {
                // It makes the same call again when it wakes.
                let context = &mut self.threads.current().context;
                context.rip = context.rip.wrapping_sub(SYSCALL_LEN);
                self.threads.block(Wait::Output, u64::MAX);
                Ok(call.id() as u64)
            }
            written => Ok(written as u64),
        }
    }

    pub(crate) fn writev(
        &mut self,
        world: &mut World<impl Memory>,
        descriptor: u64,
        vectors: u64,
        count: u64,
    ) -> Answer {
        if count > MAX_VECTORS {
            return Err(Errno(EINVAL));
        }
        let pieces = (0..count).map(|index| world.memory.read_words(vectors.wrapping_add(16 * index)));
        let pieces = pieces.collect::<Result<Vec<_>, _>>()?;
        self.write(world, Sysno::writev, descriptor, &pieces)
    }

    pub(crate) fn poll(
        &mut self,
        memory: &mut impl Memory,
        clock: Clock,
        entries: u64,
        count: u64,
        millis: u64,
    ) -> Answer {
        if count > MAX_VECTORS {
            return Err(Errno(EINVAL));
        }
        let mut ready = 0;
        for entry in memory.bytes_mut(entries, 8 * count as usize)?.as_chunks_mut::<8>().0 {
            let word = u64::from_le_bytes(*entry);
            let events = match word as i32 {
                ..0 => 0,
                0 => POLLHUP,
                1 | 2 => (word >> 32) as u32 & POLLOUT,
                _ => POLLNVAL,
            };
            entry[6..].copy_from_slice(&(events as u16).to_le_bytes());
            ready += u64::from(events != 0);
        }
        if ready == 0 && millis as i32 != 0 {
            let until =
                u64::try_from(millis as i32).map_or(u64::MAX, |millis| clock.now + millis * 1_000_000);
            self.wait_until(until, 0);
        }
        Ok(ready)
    }
}
