//! A copy of the file that takes a change only if it removes a match and makes no new one.

use crate::program::{HEADER_BYTES, Program, pages};
use std::ops::Range;
use sure_scan::MATCH_LEN;

pub const INT3: u8 = 0xcc;
const ELF_HEADER_BYTES: u64 = 64;

/// Bytes for an address.
pub type Patch = (u64, Vec<u8>);

pub struct Editor<'a> {
    program: &'a Program<'a>,
    pub file: Vec<u8>,
    /// The contents of a new segment above all others. That is outside Go's text, so that its runtime never
    /// preempts a thread there, and no table describes it wrongly.
    pub trampolines: Vec<u8>,
    pub trampoline_base: u64,
}

impl<'a> Editor<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let trampoline_base = program.loads.last().map_or(0, |load| pages(load).end);
        Self { program, file: program.file.to_vec(), trampolines: Vec::new(), trampoline_base }
    }

    pub fn next_trampoline(&self) -> u64 {
        self.trampoline_base + self.trampolines.len() as u64
    }

    pub fn has_match(&self, address: u64) -> bool {
        self.matches_touching(address..address + 1).contains(&address)
    }

    /// Applies the patches and adds the trampoline, or does neither.
    pub fn try_change(&mut self, target: u64, patches: &[Patch], trampoline: &[u8]) -> bool {
        let ranges = || patches.iter().map(|(address, bytes)| *address..address + bytes.len() as u64);
        let offsets = ranges().flatten().map(|address| self.private_offset(address));
        let Some(offsets) = offsets.collect::<Option<Vec<_>>>() else { return false };
        if sure_scan::matches(trampoline).next().is_some() {
            return false;
        }
        let touching =
            |editor: &Self| Vec::from_iter(ranges().flat_map(|range| editor.matches_touching(range)));
        let (before, saved) = (touching(self), Vec::from_iter(offsets.iter().map(|&at| self.file[at])));
        self.write(&offsets, patches.iter().flat_map(|(_, bytes)| bytes));
        if self.has_match(target) || touching(self).iter().any(|address| !before.contains(address)) {
            self.write(&offsets, &saved);
            return false;
        }
        if !trampoline.is_empty() {
            self.trampolines.extend(trampoline);
            // No match can reach across this byte into the next trampoline.
            self.trampolines.push(INT3);
        }
        true
    }

    fn write<'b>(&mut self, offsets: &[usize], bytes: impl IntoIterator<Item = &'b u8>) {
        offsets.iter().zip(bytes).for_each(|(&at, &byte)| self.file[at] = byte);
    }

    fn matches_touching(&self, range: Range<u64>) -> Vec<u64> {
        let reach = MATCH_LEN as u64 - 1;
        let start = range.start.saturating_sub(reach);
        let code = self.program.code(&self.file, start..range.end + reach);
        sure_scan::matches(&code).map(|(at, _)| start + at as u64).collect()
    }

    /// Where a byte of code is in the file, unless it also serves another segment or a header.
    fn private_offset(&self, address: u64) -> Option<usize> {
        let program = self.program;
        let offset = program.code_offset(address)? as u64;
        let table = (program.elf.ehdr.e_phoff, (program.headers.len() * HEADER_BYTES) as u64);
        let loads = program.loads.iter().map(|load| (load.p_offset, load.p_filesz));
        let uses = loads.chain([(0, ELF_HEADER_BYTES), table]);
        let uses = uses.filter(|&(start, length)| (start..start + length).contains(&offset));
        (uses.count() == 1).then_some(offset as usize)
    }
}
