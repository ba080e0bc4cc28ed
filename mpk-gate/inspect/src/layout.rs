//! Writes the program headers of a repaired file.

use crate::editor::Editor;
use crate::program::{HEADER_BYTES, MAX_HEADERS, PAGE, Program, filled, pages};
use elf::abi::{PF_R, PF_X, PT_LOAD, PT_NOTE, PT_NULL, PT_PHDR};
use elf::segment::ProgramHeader;
use std::ops::Range;

// Offsets in the ELF header.
const TABLE_OFFSET: usize = 32;
const TABLE_LENGTH: usize = 56;

/// The edited file, with its trampolines and without the right to execute `data_pages`, which are sorted.
/// `None` if that takes too many program headers.
pub fn finish(program: &Program, editor: Editor, data_pages: &[Range<u64>]) -> Option<Vec<u8>> {
    let (free_address, mut file) = (editor.next_trampoline().next_multiple_of(PAGE), editor.file);
    if editor.trampolines.is_empty() && data_pages.is_empty() {
        return Some(file);
    }
    let mut headers = Vec::from_iter(program.headers.iter().flat_map(|header| split(header, data_pages)));
    if !editor.trampolines.is_empty() {
        let segment = append(&mut file, &editor.trampolines, editor.trampoline_base, PF_R | PF_X);
        insert_load(&mut headers, segment);
    }

    // Some programs, and Linux before 5.18, expect the table in the first segment. So it stays there if it
    // can take the place of notes, which no running program needs.
    let is_spare = |header: &ProgramHeader| [PT_NOTE, PT_NULL].contains(&header.p_type);
    let mut excess = headers.len() - program.headers.len();
    let mut table_offset = program.elf.ehdr.e_phoff;
    if headers.iter().filter(|header| is_spare(header)).count() >= excess {
        headers.retain(|header| {
            let goes = excess > 0 && is_spare(header);
            excess -= usize::from(goes);
            !goes
        });
    } else {
        let room = vec![0; (headers.len() + 1) * HEADER_BYTES];
        let segment = append(&mut file, &room, free_address, PF_R);
        for header in headers.iter_mut().filter(|header| header.p_type == PT_PHDR) {
            *header = ProgramHeader { p_type: PT_PHDR, p_align: 8, ..segment };
        }
        insert_load(&mut headers, segment);
        table_offset = segment.p_offset;
    }
    if headers.len() > MAX_HEADERS {
        return None;
    }
    let table = Vec::from_iter(headers.iter().flat_map(encode));
    file[table_offset as usize..][..table.len()].copy_from_slice(&table);
    file[TABLE_OFFSET..][..8].copy_from_slice(&table_offset.to_le_bytes());
    file[TABLE_LENGTH..][..2].copy_from_slice(&(headers.len() as u16).to_le_bytes());
    Some(file)
}

/// Cuts a segment of code where data pages start and end.
fn split(header: &ProgramHeader, data_pages: &[Range<u64>]) -> Vec<ProgramHeader> {
    if header.p_type != PT_LOAD || header.p_memsz == 0 || header.p_flags & PF_X == 0 {
        return vec![*header];
    }
    let (mut pieces, mut rest) = (Vec::new(), pages(header));
    for data in data_pages.iter().filter(|data| pages(header).contains(&data.start)) {
        pieces.extend(piece(header, rest.start..data.start, header.p_flags));
        pieces.extend(piece(header, data.start.max(rest.start)..data.end, PF_R));
        rest.start = rest.start.max(data.end);
    }
    pieces.extend(piece(header, rest, header.p_flags));
    pieces
}

fn piece(whole: &ProgramHeader, addresses: Range<u64>, p_flags: u32) -> Option<ProgramHeader> {
    let (start, end) = (addresses.start.max(whole.p_vaddr), addresses.end.min(whole.p_vaddr + whole.p_memsz));
    (start < end).then(|| ProgramHeader {
        p_flags,
        p_offset: whole.p_offset + (start - whole.p_vaddr).min(whole.p_filesz),
        p_vaddr: start,
        p_paddr: start,
        p_filesz: end.min(filled(whole).end).saturating_sub(start),
        p_memsz: end - start,
        ..*whole
    })
}

fn append(file: &mut Vec<u8>, contents: &[u8], address: u64, p_flags: u32) -> ProgramHeader {
    file.resize(file.len().next_multiple_of(PAGE as usize), 0);
    let (p_offset, size) = (file.len() as u64, contents.len() as u64);
    file.extend(contents);
    let (p_vaddr, p_paddr, p_filesz, p_memsz) = (address, address, size, size);
    ProgramHeader { p_type: PT_LOAD, p_flags, p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align: PAGE }
}

/// Segments must be listed by address, and this one is the highest.
fn insert_load(headers: &mut Vec<ProgramHeader>, load: ProgramHeader) {
    let last = headers.iter().rposition(|header| header.p_type == PT_LOAD);
    headers.insert(last.map_or(0, |last| last + 1), load);
}

fn encode(header: &ProgramHeader) -> impl Iterator<Item = u8> {
    let kind = u64::from(header.p_flags) << 32 | u64::from(header.p_type);
    [kind, header.p_offset, header.p_vaddr, header.p_paddr, header.p_filesz, header.p_memsz, header.p_align]
        .into_iter()
        .flat_map(u64::to_le_bytes)
}
