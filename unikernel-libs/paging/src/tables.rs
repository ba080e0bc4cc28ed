//! Four-level page tables.

use crate::Frames;
use core::ops::Range;
use sure_gate::{FUNCTION_KEY, PROTECTED_KEY};
use sure_platform::{PAGE, Protection};

const PRESENT: u64 = 1;
const WRITABLE: u64 = 1 << 1;
const RING_3: u64 = 1 << 2;
const UNCACHED: u64 = 0b11 << 3;
/// Set in advance, so that the CPU never has to write to a table.
const ACCESSED_AND_DIRTY: u64 = 0b11 << 5;
const HUGE: u64 = 1 << 7;
const KEY_SHIFT: u32 = 59;
const NO_EXECUTE: u64 = 1 << 63;
const FRAME: u64 = 0x000f_ffff_ffff_f000;
const HUGE_PAGE: u64 = 512 * PAGE;

/// The bits of an entry other than its frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rights(u64);

impl Rights {
    const fn of(protection: Protection) -> u64 {
        match protection {
            Protection::None => 0,
            Protection::Read => ACCESSED_AND_DIRTY | PRESENT | NO_EXECUTE,
            Protection::Write => ACCESSED_AND_DIRTY | PRESENT | NO_EXECUTE | WRITABLE,
            Protection::Execute => ACCESSED_AND_DIRTY | PRESENT,
        }
    }

    pub const fn function(protection: Protection) -> Self {
        Self(Self::of(protection) | RING_3 | FUNCTION_KEY << KEY_SHIFT)
    }

    pub const fn runtime(protection: Protection) -> Self {
        Self(Self::of(protection) | RING_3 | PROTECTED_KEY << KEY_SHIFT)
    }

    pub const fn nucleus(protection: Protection) -> Self {
        Self(Self::of(protection))
    }

    pub const DEVICE: Self = Self(Self::runtime(Protection::Write).0 | UNCACHED);
}

/// A last-level entry. One that is not present may still hold a frame, whose page allows no access.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Entry(u64);

impl Entry {
    #[inline]
    pub fn new(frame: u64, rights: Rights) -> Self {
        Self(frame | rights.0)
    }

    #[inline]
    pub fn frame(self) -> Option<u64> {
        Some(self.0 & FRAME).filter(|frame| *frame != 0)
    }

    /// Whether the function's own access would succeed.
    #[inline]
    pub fn lets_function(self, needs: Protection) -> bool {
        let wanted = PRESENT | RING_3 | if needs == Protection::Write { WRITABLE } else { 0 };
        self.0 & wanted == wanted
            && self.0 >> KEY_SHIFT & 15 == FUNCTION_KEY
            && (needs != Protection::Execute || self.0 & NO_EXECUTE == 0)
    }
}

pub struct PageTables {
    pub(crate) frames: Frames,
    root: u64,
}

#[inline]
fn index(address: u64, level: u32) -> usize {
    (address >> (12 + 9 * level)) as usize % 512
}

impl PageTables {
    /// `None` if there is no RAM.
    pub fn new(mut frames: Frames) -> Option<Self> {
        Some(Self { root: frames.allocate()?, frames })
    }

    /// For CR3.
    pub fn root(&self) -> u64 {
        self.root
    }

    /// Maps physical pages at `address`, by huge pages where they fit. For boot: it flushes nothing.
    pub fn map_fixed(&mut self, mut address: u64, mut physical: Range<u64>, rights: Rights) -> Option<()> {
        while !physical.is_empty() {
            let huge = (address | physical.start).is_multiple_of(HUGE_PAGE)
                && physical.end - physical.start >= HUGE_PAGE;
            let (level, size, bit) = if huge { (1, HUGE_PAGE, HUGE) } else { (0, PAGE, 0) };
            let table = self.make_table(address, level)?;
            self.frames.words(table)[index(address, level)] = physical.start | rights.0 | bit;
            address += size;
            physical.start += size;
        }
        Some(())
    }

    fn make_table(&mut self, address: u64, level: u32) -> Option<u64> {
        let mut table = self.root;
        for above in (level + 1..4).rev() {
            if self.frames.words(table)[index(address, above)] == 0 {
                let entry = self.frames.allocate()? | PRESENT | WRITABLE | RING_3 | 1 << 5;
                self.frames.words(table)[index(address, above)] = entry;
            }
            table = self.frames.words(table)[index(address, above)] & FRAME;
        }
        Some(table)
    }

    /// The last-level table for `address`, or else the size of the range that has none.
    #[inline]
    fn find_table(&mut self, address: u64) -> Result<u64, u64> {
        let mut table = self.root;
        for level in [3, 2, 1] {
            let entry = self.frames.words(table)[index(address, level)];
            if entry & (PRESENT | HUGE) != PRESENT {
                return Err(PAGE << (9 * level));
            }
            table = entry & FRAME;
        }
        Ok(table)
    }

    #[inline]
    pub(crate) fn get(&mut self, address: u64) -> Entry {
        self.find_table(address)
            .map_or(Entry::default(), |table| Entry(self.frames.words(table)[index(address, 0)]))
    }

    /// `None` if there is no RAM for a table.
    #[inline]
    pub(crate) fn set(&mut self, address: u64, entry: Entry) -> Option<()> {
        let table = self.make_table(address, 0)?;
        self.frames.words(table)[index(address, 0)] = entry.0;
        Some(())
    }

    /// Replaces each entry in `range` that holds a frame. Ranges without tables are skipped, so a huge
    /// reservation costs nothing.
    pub(crate) fn update(&mut self, range: Range<u64>, mut change: impl FnMut(&mut Self, u64, u64) -> Entry) {
        let mut address = range.start;
        while address < range.end {
            match self.find_table(address) {
                Err(size) => address = (address & !(size - 1)) + size,
                Ok(table) => {
                    let end = range.end.min((address & !(HUGE_PAGE - 1)) + HUGE_PAGE);
                    for page in (address..end).step_by(PAGE as usize) {
                        if let Some(frame) = Entry(self.frames.words(table)[index(page, 0)]).frame() {
                            self.frames.words(table)[index(page, 0)] = change(self, page, frame).0;
                        }
                    }
                    address = end;
                }
            }
        }
    }
}
