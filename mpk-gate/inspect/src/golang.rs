//! Reads the table of functions that Go's runtime needs, and that stripping therefore keeps.

use crate::functions::{Extent, MAX_ENTRIES};
use crate::program::{Program, span};
use elf::abi::PF_W;

const BUILD_INFO: &[u8] = b"\xff Go buildinf:";
/// How `runtime.pcHeader` starts on x86-64, in Go 1.18 and from 1.20 on.
const MAGICS: [&[u8]; 2] = [b"\xf0\xff\xff\xff\0\0\x01\x08", b"\xf1\xff\xff\xff\0\0\x01\x08"];
// Offsets in `runtime.pcHeader`.
const FUNCTION_COUNT: usize = 8;
const NAMES_OFFSET: usize = 32;
const FUNCTIONS_OFFSET: usize = 64;
// Offsets in `runtime.moduledata`.
const MODULE_NAMES: usize = 8;
const MODULE_TEXT: usize = 176;

pub fn is_go(program: &Program) -> bool {
    aligned_data(program).any(|bytes| bytes.starts_with(BUILD_INFO))
}

pub fn functions<'a>(program: &Program<'a>) -> Option<Vec<Extent<'a>>> {
    let (module, header) =
        aligned_data(program).find_map(|bytes| Some((bytes, header_of(program, bytes)?)))?;
    let text = word(module, MODULE_TEXT)?;
    let names = header.get(word(header, NAMES_OFFSET)? as usize..)?;
    let table = header.get(word(header, FUNCTIONS_OFFSET)? as usize..)?;
    let count = (word(header, FUNCTION_COUNT)? as usize).min(MAX_ENTRIES);
    let function = |index: usize| {
        let (start, end) = (half(table, 8 * index)?, half(table, 8 * index + 8)?);
        let name = half(table, half(table, 8 * index + 4)? + 4)?;
        let range = span(text.checked_add(start as u64)?, end.checked_sub(start)? as u64);
        Some(Extent { range, name: names.get(name..)? })
    };
    (0..count).map(function).collect()
}

/// The `pcHeader` of these bytes, if they are the `moduledata`. Only that tells where the text starts.
fn header_of<'a>(program: &Program<'a>, module: &[u8]) -> Option<&'a [u8]> {
    let address = word(module, 0)?;
    let header = program.bytes_from(address)?;
    let is_header = MAGICS.iter().any(|magic| header.starts_with(magic))
        && word(module, MODULE_NAMES)?.wrapping_sub(address) == word(header, NAMES_OFFSET)?;
    is_header.then_some(header)
}

/// The writable data from each multiple of eight on.
fn aligned_data<'a>(program: &Program<'a>) -> impl Iterator<Item = &'a [u8]> {
    program.loads.iter().filter(|load| load.p_flags & PF_W != 0).flat_map(|load| {
        let (bytes, first) = (program.contents(load), load.p_vaddr.wrapping_neg() as usize % 8);
        (first..bytes.len()).step_by(8).map(move |at| &bytes[at..])
    })
}

fn word(bytes: &[u8], at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn half(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}
