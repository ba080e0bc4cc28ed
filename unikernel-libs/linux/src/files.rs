//! Descriptors. The first three behave as pipes: input is at its end, and output is the log. The only
//! files are `/dev/null`, `/dev/random` and `/dev/urandom`, which the `rand` crate reads in static programs.

use crate::{Answer, Clock, Errno, Process, World};
use alloc::vec::Vec;
use linux_raw_sys::errno::{EBADF, EINVAL, EMFILE, ENAMETOOLONG, ENOENT};
use linux_raw_sys::general::*;
use sure_platform::{Memory, PAGE};
use sure_sched::Wait;
use syscalls::x86_64::Sysno;

pub const MAX_DESCRIPTORS: usize = 1024;
/// The most that one call writes. The caller is told, and writes the rest.
const MAX_WRITE: usize = 32 << 10;
const MAX_VECTORS: u64 = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum File {
    Stdin,
    Stdout,
    Stderr,
    Null,
    Random,
}

pub struct Files(Vec<Option<File>>);

impl Default for Files {
    fn default() -> Self {
        Self([File::Stdin, File::Stdout, File::Stderr].map(Some).into())
    }
}

fn read_path(memory: &mut impl Memory, address: u64) -> Result<Vec<u8>, Errno> {
    let mut path = Vec::new();
    while path.len() < PATH_MAX as usize {
        match memory.read(address.wrapping_add(path.len() as u64))? {
            [0] => return Ok(path),
            [byte] => path.push(byte),
        }
    }
    Err(Errno(ENAMETOOLONG))
}

/// The addresses and lengths of an array of `iovec`.
pub fn read_vectors(memory: &mut impl Memory, address: u64, count: u64) -> Result<Vec<[u64; 2]>, Errno> {
    if count > MAX_VECTORS {
        return Err(Errno(EINVAL));
    }
    (0..count).map(|index| Ok(memory.read_words(address.wrapping_add(16 * index))?)).collect()
}

impl Files {
    pub fn get(&self, descriptor: u64) -> Result<File, Errno> {
        self.0.get(descriptor as u32 as usize).copied().flatten().ok_or(Errno(EBADF))
    }

    fn add(&mut self, file: File, lowest: usize) -> Answer {
        let free = (lowest..MAX_DESCRIPTORS).find(|place| self.0.get(*place).is_none_or(Option::is_none));
        self.put(file, free.ok_or(Errno(EMFILE))?)
    }

    fn put(&mut self, file: File, place: usize) -> Answer {
        if place >= MAX_DESCRIPTORS {
            return Err(Errno(EBADF));
        }
        self.0.resize(self.0.len().max(place + 1), None);
        self.0[place] = Some(file);
        Ok(place as u64)
    }

    pub fn open(&mut self, memory: &mut impl Memory, path: u64) -> Answer {
        match &read_path(memory, path)?[..] {
            b"/dev/null" => self.add(File::Null, 0),
            b"/dev/random" | b"/dev/urandom" => self.add(File::Random, 0),
            _ => Err(Errno(ENOENT)),
        }
    }

    pub fn close(&mut self, descriptor: u64) -> Answer {
        self.get(descriptor)?;
        self.0[descriptor as u32 as usize] = None;
        Ok(0)
    }

    /// Copies a descriptor to the number given, or to the lowest that is free.
    pub fn duplicate(&mut self, descriptor: u64, to: Option<u64>) -> Answer {
        let file = self.get(descriptor)?;
        match to {
            Some(place) => self.put(file, place as u32 as usize),
            None => self.add(file, 0),
        }
    }

    pub fn fstat(&self, memory: &mut impl Memory, descriptor: u64, address: u64) -> Answer {
        let kind = if matches!(self.get(descriptor)?, File::Null | File::Random) { S_IFCHR } else { S_IFIFO };
        let mut status = [0; size_of::<stat>() / 8];
        status[core::mem::offset_of!(stat, st_nlink) / 8] = 1;
        status[core::mem::offset_of!(stat, st_mode) / 8] = u64::from(kind | 0o666);
        status[core::mem::offset_of!(stat, st_blksize) / 8] = PAGE;
        memory.write_words(address, &status)?;
        Ok(0)
    }

    pub fn fcntl(&mut self, descriptor: u64, command: u64, argument: u64) -> Answer {
        match (command as u32, self.get(descriptor)?) {
            (F_DUPFD | F_DUPFD_CLOEXEC, file) => self.add(file, argument as u32 as usize),
            (F_GETFD | F_SETFD, _) => Ok(0),
            (F_GETFL, File::Stdin) => Ok(O_RDONLY.into()),
            (F_GETFL, File::Stdout | File::Stderr) => Ok(O_WRONLY.into()),
            (F_GETFL, _) => Ok(O_RDWR.into()),
            _ => Err(Errno(EINVAL)),
        }
    }
}

impl Process {
    /// Fills only the first of `pieces` that is not empty, as a short read may.
    pub(crate) fn read(&mut self, memory: &mut impl Memory, descriptor: u64, pieces: &[[u64; 2]]) -> Answer {
        match (self.files.get(descriptor)?, pieces.iter().find(|[_, len]| *len > 0)) {
            (File::Stdout | File::Stderr, _) => Err(Errno(EBADF)),
            (File::Random, Some(&[address, len])) => self.getrandom(memory, address, len),
            _ => Ok(0),
        }
    }

    pub(crate) fn write(
        &mut self,
        world: &mut World<impl Memory>,
        call: Sysno,
        descriptor: u64,
        pieces: &[[u64; 2]],
    ) -> Answer {
        let file =
            Some(self.files.get(descriptor)?).filter(|file| *file != File::Stdin).ok_or(Errno(EBADF))?;
        let mut bytes = Vec::new();
        for &[address, len] in pieces {
            bytes
                .extend_from_slice(world.memory.bytes(address, (len as usize).min(MAX_WRITE - bytes.len()))?);
        }
        if bytes.is_empty() || matches!(file, File::Null | File::Random) {
            return Ok(bytes.len() as u64);
        }
        match world.console.write(file == File::Stderr, &bytes) {
            0 => {
                let number = self.threads.current().repeat_call(call);
                self.threads.block(Wait::Output, u64::MAX);
                Ok(number)
            }
            written => Ok(written as u64),
        }
    }

    pub(crate) fn poll(
        &mut self,
        memory: &mut impl Memory,
        clock: Clock,
        entries: u64,
        count: u64,
        millis: u64,
    ) -> Answer {
        if count > MAX_DESCRIPTORS as u64 {
            return Err(Errno(EINVAL));
        }
        let mut ready = 0;
        for entry in memory.bytes_mut(entries, 8 * count as usize)?.as_chunks_mut::<8>().0 {
            let word = u64::from_le_bytes(*entry);
            let wanted = (word >> 32) as u32;
            let events = match self.files.get(word) {
                _ if (word as i32) < 0 => 0,
                Ok(File::Stdin) => POLLHUP,
                Ok(File::Stdout | File::Stderr) => wanted & POLLOUT,
                Ok(File::Null | File::Random) => wanted & (POLLIN | POLLOUT),
                Err(_) => POLLNVAL,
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
