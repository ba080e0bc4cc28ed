//! An executable as the guest's loader sees it.

use elf::abi::{EM_X86_64, ET_DYN, ET_EXEC, PF_W, PF_X, PT_INTERP, PT_LOAD, SHF_ALLOC};
use elf::{ElfBytes, endian::LittleEndian, file::Class, section::SectionHeader, segment::ProgramHeader};
use std::fmt;
use std::ops::Range;
use sure_scan::{Instruction as Forbidden, MATCH_LEN};

/// The most bytes in a file, and in all of its segments together.
pub const MAX_BYTES: usize = 1 << 30;
pub const MAX_MATCHES: usize = 10_000;
/// The loader's limit.
pub const MAX_HEADERS: usize = 64;
/// A file with more is treated as one with none.
const MAX_SECTIONS: usize = 4096;
pub const PAGE: u64 = 4096;
pub const HEADER_BYTES: usize = 56;
/// User space ends here. Sums of addresses below it cannot overflow.
const ADDRESS_LIMIT: u64 = 1 << 47;

/// Why a file cannot be inspected. It reads well after "NAME: ".
#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    Malformed(&'static str),
    TooLarge,
    TooManyMatches,
    WritableCode,
    SharedPage,
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Malformed(what) => write!(out, "it {what}; build a static x86-64 Linux executable"),
            Self::TooLarge => write!(out, "it is over {} MiB; make it smaller", MAX_BYTES >> 20),
            Self::TooManyMatches => write!(
                out,
                "its code holds the bytes of WRPKRU or XRSTOR more than {MAX_MATCHES} times; \
                 keep data out of executable segments, by linking with -Wl,-z,separate-code"
            ),
            Self::WritableCode => write!(
                out,
                "it has a segment that is both writable and executable, which no instance loads; \
                 link it without -N, and give no section both flags"
            ),
            Self::SharedPage => write!(
                out,
                "it has segments that share a page, which no instance loads; \
                 link it with -Wl,-z,max-page-size=4096 and without -n"
            ),
        }
    }
}

impl std::error::Error for Error {}

pub struct Program<'a> {
    pub file: &'a [u8],
    pub elf: ElfBytes<'a, LittleEndian>,
    pub headers: Vec<ProgramHeader>,
    /// The segments that take memory, by address.
    pub loads: Vec<ProgramHeader>,
    /// The sections that take memory. Nothing vouches for them.
    pub sections: Vec<SectionHeader>,
}

impl<'a> Program<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self, Error> {
        if file.len() > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        let elf = ElfBytes::<LittleEndian>::minimal_parse(file)
            .map_err(|_| Error::Malformed("is no valid ELF file"))?;
        let header = elf.ehdr;
        if header.class != Class::ELF64
            || header.e_machine != EM_X86_64
            || ![ET_EXEC, ET_DYN].contains(&header.e_type)
        {
            return Err(Error::Malformed("is not a program for x86-64"));
        }
        let headers = elf.segments().filter(|headers| headers.len() <= MAX_HEADERS);
        let headers = Vec::from_iter(headers.ok_or(Error::Malformed("has no segments, or more than 64"))?);
        if headers.iter().any(|header| header.p_type == PT_INTERP) {
            return Err(Error::Malformed("is dynamically linked"));
        }
        let mut loads = headers.clone();
        loads.retain(|header| header.p_type == PT_LOAD && header.p_memsz > 0);
        loads.sort_by_key(|load| load.p_vaddr);
        check_loads(&elf, &loads)?;
        let sections = elf.section_headers().filter(|sections| sections.len() <= MAX_SECTIONS);
        let sections =
            sections.into_iter().flatten().filter(|section| section.sh_flags & u64::from(SHF_ALLOC) != 0);
        Ok(Self { file, headers, loads, sections: sections.collect(), elf })
    }

    pub fn code_segments(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.loads.iter().filter(|load| load.p_flags & PF_X != 0)
    }

    pub fn contents(&self, load: &ProgramHeader) -> &'a [u8] {
        &self.file[load.p_offset as usize..][..load.p_filesz as usize]
    }

    /// What the file holds from this address to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&'a [u8]> {
        let load = self.loads.iter().find(|load| filled(load).contains(&address))?;
        Some(&self.contents(load)[(address - load.p_vaddr) as usize..])
    }

    /// Where in the file an executable byte is.
    pub fn code_offset(&self, address: u64) -> Option<usize> {
        let load = self.code_segments().find(|load| filled(load).contains(&address))?;
        Some((load.p_offset + address - load.p_vaddr) as usize)
    }

    /// The executable bytes at these addresses, in `file` or in a patched copy. All others read as zero,
    /// which is part of no match.
    pub fn code(&self, file: &[u8], addresses: Range<u64>) -> Vec<u8> {
        addresses.map(|address| self.code_offset(address).map_or(0, |offset| file[offset])).collect()
    }

    /// Every match, by address.
    pub fn matches(&self) -> Result<Vec<(u64, Forbidden)>, Error> {
        let mut found = Vec::new();
        for load in self.code_segments() {
            let inside = sure_scan::matches(self.contents(load));
            found.extend(inside.take(MAX_MATCHES + 1).map(|(at, what)| (load.p_vaddr + at as u64, what)));
            let (end, reach) = (filled(load).end, MATCH_LEN as u64 - 1);
            let start = end.saturating_sub(reach).max(load.p_vaddr);
            let seam = self.code(self.file, start..end + reach);
            found.extend(sure_scan::matches(&seam).map(|(at, what)| (start + at as u64, what)));
        }
        if found.len() > MAX_MATCHES { Err(Error::TooManyMatches) } else { Ok(found) }
    }
}

/// The addresses of a segment that the file fills.
pub fn filled(load: &ProgramHeader) -> Range<u64> {
    load.p_vaddr..load.p_vaddr + load.p_filesz
}

pub fn pages(load: &ProgramHeader) -> Range<u64> {
    load.p_vaddr & !(PAGE - 1)..(load.p_vaddr + load.p_memsz).next_multiple_of(PAGE)
}

/// A range from a table that may hold anything.
pub fn span(start: u64, length: u64) -> Range<u64> {
    start.min(ADDRESS_LIMIT)..start.saturating_add(length).min(ADDRESS_LIMIT)
}

fn check_loads(elf: &ElfBytes<LittleEndian>, loads: &[ProgramHeader]) -> Result<(), Error> {
    for load in loads {
        if elf.segment_data(load).is_err() || load.p_filesz > load.p_memsz {
            return Err(Error::Malformed("is cut short"));
        }
        if load.p_vaddr.saturating_add(load.p_memsz) > ADDRESS_LIMIT {
            return Err(Error::Malformed("has a segment outside the address space"));
        }
        if load.p_flags & (PF_W | PF_X) == PF_W | PF_X {
            return Err(Error::WritableCode);
        }
    }
    if loads.windows(2).any(|pair| pages(&pair[0]).end > pages(&pair[1]).start) {
        return Err(Error::SharedPage);
    }
    if loads.iter().map(|load| load.p_filesz).sum::<u64>() > MAX_BYTES as u64 {
        return Err(Error::TooLarge);
    }
    Ok(())
}
