//! Where a program's functions and objects lie, by its symbols, its unwind tables and Go's own table.

use crate::program::{Program, span};
use crate::{golang, names};
use elf::abi::{PT_GNU_EH_FRAME, SHT_SYMTAB, STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE, STT_OBJECT};
use gimli::{BaseAddresses, CieOrFde, EhFrame, EhFrameHdr, LittleEndian, UnwindSection};
use std::collections::HashMap;
use std::ops::Range;

/// Further entries of a table are ignored.
pub const MAX_ENTRIES: usize = 4 << 20;

pub struct Extent<'a> {
    pub range: Range<u64>,
    /// Ends at its first zero.
    pub name: &'a [u8],
}

/// Sorted, and without overlaps.
#[derive(Default)]
pub struct Extents<'a>(Vec<Extent<'a>>);

impl<'a> Extents<'a> {
    fn new(mut extents: Vec<Extent<'a>>) -> Self {
        extents.retain(|extent| !extent.range.is_empty());
        extents.sort_by_key(|extent| extent.range.start);
        extents.dedup_by(|next, kept| next.range.start < kept.range.end);
        Self(extents)
    }

    pub fn at(&self, address: u64) -> Option<&Extent<'a>> {
        let extent = self.0.get(self.0.partition_point(|extent| extent.range.end <= address))?;
        extent.range.contains(&address).then_some(extent)
    }
}

/// What the code around an instruction expects of the stack and of faults.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Convention {
    /// A red zone lies below the stack pointer, and signals use the stack below that.
    SystemV,
    /// Signals have their own stack, a fault becomes a panic, and every address in a function has tables.
    Go,
    /// As in Go, but the stack may have no byte to spare.
    GoRuntime,
}

#[derive(Default)]
pub struct Functions<'a> {
    pub go: Extents<'a>,
    pub objects: Extents<'a>,
    /// Every address at which a function is said to start, Go's apart.
    pub starts: Vec<u64>,
    unwound: Extents<'a>,
    named: Extents<'a>,
    /// Symbols without a size, as assembly has them. Each reaches to the next symbol.
    labels: Extents<'a>,
    is_go: bool,
}

impl<'a> Functions<'a> {
    pub fn read(program: &Program<'a>) -> Self {
        let unwound = Extents::new(unwound_functions(program).unwrap_or_default());
        let starts = unwound.0.iter().map(|function| function.range.start).collect();
        let mut functions = Self { unwound, starts, is_go: golang::is_go(program), ..Self::default() };
        if functions.is_go {
            functions.go = Extents::new(golang::functions(program).unwrap_or_default());
        }
        functions.read_symbols(program);
        functions
    }

    /// The bounds of the function that holds this address, if it is not Go's.
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        self.unwound.at(address).or_else(|| self.named.at(address)).map(|function| function.range.clone())
    }

    pub fn name(&self, address: u64) -> Option<String> {
        let tables = [&self.go, &self.named, &self.objects, &self.labels];
        tables.iter().find_map(|table| names::printable(table.at(address)?.name))
    }

    pub fn convention(&self, address: u64) -> Convention {
        // These run in chains without stack checks, which may use all of a stack's reserve.
        const RUNTIME: [&[u8]; 3] = [b"runtime.", b"internal/runtime/", b"syscall."];
        match self.go.at(address) {
            Some(function) if !RUNTIME.iter().any(|package| function.name.starts_with(package)) => {
                Convention::Go
            }
            None if !self.is_go || self.unwound.at(address).is_some() => Convention::SystemV,
            _ => Convention::GoRuntime,
        }
    }

    fn read_symbols(&mut self, program: &Program<'a>) -> Option<()> {
        let sections = program.elf.section_headers()?;
        let table = sections.iter().find(|section| section.sh_type == SHT_SYMTAB)?;
        let names = program.elf.section_data(&sections.get(table.sh_link as usize).ok()?).ok()?.0;
        let (mut named, mut objects, mut labels, mut places) = (vec![], vec![], vec![], vec![]);
        for symbol in program.elf.symbol_table().ok()??.0.iter().take(MAX_ENTRIES) {
            let list = match symbol.st_symtype() {
                _ if symbol.is_undefined() || program.code_offset(symbol.st_value).is_none() => continue,
                STT_FUNC | STT_GNU_IFUNC => {
                    self.starts.push(symbol.st_value);
                    if symbol.st_size > 0 { &mut named } else { &mut labels }
                }
                STT_OBJECT if symbol.st_size > 0 => &mut objects,
                STT_OBJECT | STT_NOTYPE => &mut labels,
                _ => continue,
            };
            let name = names.get(symbol.st_name as usize..).unwrap_or_default();
            list.push(Extent { range: span(symbol.st_value, symbol.st_size), name });
            places.push(symbol.st_value);
        }
        places.extend(program.sections.iter().map(|section| span(section.sh_addr, section.sh_size).end));
        places.sort_unstable();
        for label in &mut labels {
            let next = places.get(places.partition_point(|&place| place <= label.range.start));
            label.range.end = next.copied().unwrap_or(label.range.end);
        }
        [self.named, self.objects, self.labels] = [named, objects, labels].map(Extents::new);
        Some(())
    }
}

fn unwound_functions<'a>(program: &Program<'a>) -> Option<Vec<Extent<'a>>> {
    let (address, bytes) = unwind_section(program).or_else(|| unwind_segment(program))?;
    let (frames, bases) = (EhFrame::new(bytes, LittleEndian), BaseAddresses::default().set_eh_frame(address));
    let (mut entries, mut commons, mut functions) = (frames.entries(&bases), HashMap::new(), Vec::new());
    for _ in 0..MAX_ENTRIES {
        match entries.next() {
            Ok(Some(CieOrFde::Cie(common))) => drop(commons.insert(common.offset(), common)),
            Ok(Some(CieOrFde::Fde(entry))) => {
                let entry =
                    entry.parse(|_, _, at| commons.get(&at.0).cloned().ok_or(gimli::Error::NotCieId(0)));
                // The entry of a signal's return starts one byte before its code.
                if let Some(entry) = entry.ok().filter(|entry| !entry.is_signal_trampoline()) {
                    functions.push(Extent { range: span(entry.initial_address(), entry.len()), name: &[] });
                }
            }
            _ => break,
        }
    }
    Some(functions)
}

fn unwind_section<'a>(program: &Program<'a>) -> Option<(u64, &'a [u8])> {
    let names = program.elf.section_headers_with_strtab().ok()?.1?;
    let mut sections = program.sections.iter();
    let section =
        sections.find(|section| names.get(section.sh_name as usize).is_ok_and(|name| name == ".eh_frame"))?;
    Some((section.sh_addr, program.elf.section_data(section).ok()?.0))
}

fn unwind_segment<'a>(program: &Program<'a>) -> Option<(u64, &'a [u8])> {
    let index = program.headers.iter().find(|header| header.p_type == PT_GNU_EH_FRAME)?.p_vaddr;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index);
    let header = EhFrameHdr::new(program.bytes_from(index)?, LittleEndian).parse(&bases, 8).ok()?;
    let address = header.eh_frame_ptr().direct().ok()?;
    Some((address, program.bytes_from(address)?))
}
