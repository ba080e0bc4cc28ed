//! Tells data that shares a segment with code, as it does without the linker's `-z separate-code`.

use crate::functions::Functions;
use crate::program::{PAGE, Program, filled, pages, span};
use elf::abi::SHF_EXECINSTR;
use std::ops::Range;
use sure_scan::MATCH_LEN;

/// The addresses around this one that hold no code, if it holds none itself.
pub fn around(program: &Program, functions: &Functions, address: u64) -> Option<Range<u64>> {
    let segment = pages(program.code_segments().find(|load| filled(load).contains(&address))?);
    let code = program.sections.iter().filter(|section| section.sh_flags & u64::from(SHF_EXECINSTR) != 0);
    let code = code.map(|section| span(section.sh_addr, section.sh_size)).filter(|code| !code.is_empty());
    let holds = |address| code.clone().any(|code| code.contains(&address));
    let range = if holds(program.elf.ehdr.e_entry) && !holds(address) {
        let start = code.clone().map(|code| code.end).filter(|&end| end <= address).max();
        let end = code.clone().map(|code| code.start).filter(|&start| start > address).min();
        start.unwrap_or(0)..end.unwrap_or(u64::MAX)
    } else {
        functions.objects.at(address)?.range.clone()
    };
    Some(range.start.max(segment.start)..range.end.min(segment.end))
}

/// The whole pages of `data`, if they hold a byte of the match at this address.
pub fn pages_that_break(data: &Range<u64>, address: u64) -> Option<Range<u64>> {
    let pages = data.start.next_multiple_of(PAGE)..data.end & !(PAGE - 1);
    (address..address + MATCH_LEN as u64).any(|byte| pages.contains(&byte)).then_some(pages)
}
