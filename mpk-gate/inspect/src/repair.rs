//! Decides what each match is, and repairs it if that is safe.

use crate::boundaries::Boundaries;
use crate::editor::Editor;
use crate::finding::{Finding, Kind, Refusal, Repair};
use crate::functions::Functions;
use crate::program::{Error, Program};
use crate::reencode::Reencoder;
use crate::{Inspection, data, glibc, layout};
use iced_x86::Mnemonic;
use std::ops::Range;
use sure_scan::MATCH_LEN;

type Verdict = (Kind, Result<Repair, Refusal>);

/// One pass over all matches. Its result is yet to be scanned.
pub fn round(program: &Program) -> Result<Inspection, Error> {
    let matches = program.matches()?;
    if matches.is_empty() {
        return Ok(Inspection { findings: Vec::new(), repaired: None });
    }
    let functions = Functions::read(program);
    let mut in_code = Vec::from_iter(matches.iter().map(|&(address, _)| address));
    in_code.retain(|&address| {
        !glibc::is_lazy_binding(program, address) && data::around(program, &functions, address).is_none()
    });
    let boundaries = Boundaries::find(program, &functions, &in_code);
    let editor = Editor::new(program);
    let mut repairer = Repairer { program, functions, boundaries, editor, data_pages: Vec::new() };

    let mut findings = Vec::<Finding>::new();
    for (address, instruction) in matches {
        let (kind, outcome) = match findings.last() {
            // One repair can remove several matches.
            Some(last) if !repairer.editor.has_match(address) => (last.kind, last.outcome),
            _ => repairer.repair(address),
        };
        findings.push(Finding {
            address,
            instruction,
            symbol: repairer.functions.name(address),
            kind,
            outcome,
        });
    }
    if findings.iter().any(|finding| finding.outcome.is_err()) {
        return Ok(Inspection { findings, repaired: None });
    }
    let repaired = layout::finish(program, repairer.editor, &repairer.data_pages);
    if repaired.is_none() {
        let in_place = [Ok(Repair::Trap), Ok(Repair::Reencode)];
        for finding in findings.iter_mut().filter(|finding| !in_place.contains(&finding.outcome)) {
            finding.outcome = Err(Refusal::TooManySegments);
        }
    }
    Ok(Inspection { findings, repaired })
}

struct Repairer<'a> {
    program: &'a Program<'a>,
    functions: Functions<'a>,
    boundaries: Boundaries<'a>,
    editor: Editor<'a>,
    data_pages: Vec<Range<u64>>,
}

impl Repairer<'_> {
    fn repair(&mut self, address: u64) -> Verdict {
        if glibc::is_lazy_binding(self.program, address) {
            let trapped = self.editor.try_change(address, &[(address, glibc::TRAP.to_vec())], &[]);
            return (Kind::Instruction, trapped.then_some(Repair::Trap).ok_or(Refusal::RealUse));
        }
        match data::around(self.program, &self.functions, address) {
            Some(data) => (Kind::Data, self.repair_data(&data, address)),
            None => self.repair_code(address),
        }
    }

    fn repair_data(&mut self, data: &Range<u64>, address: u64) -> Result<Repair, Refusal> {
        let pages = data::pages_that_break(data, address).ok_or(Refusal::DataBesideCode)?;
        if self.data_pages.last() != Some(&pages) {
            self.data_pages.push(pages);
        }
        Ok(Repair::Split)
    }

    fn repair_code(&mut self, address: u64) -> Verdict {
        let bytes = address..address + MATCH_LEN as u64;
        let holders = bytes.map(|byte| self.boundaries.instruction_at(&self.editor.file, byte));
        let Some(mut holders) = holders.collect::<Option<Vec<_>>>() else {
            return (Kind::Unknown, Err(Refusal::UnknownBoundaries));
        };
        holders.dedup_by_key(|holder| holder.ip());
        if matches!(holders[0].mnemonic(), Mnemonic::Wrpkru | Mnemonic::Xrstor | Mnemonic::Xrstor64) {
            return (Kind::Instruction, Err(Refusal::RealUse));
        }
        let (boundaries, functions) = (&self.boundaries, &self.functions);
        let repair = Reencoder { editor: &mut self.editor, boundaries, functions, address }.repair(&holders);
        (Kind::Chance, repair.ok_or(Refusal::NoEquivalent))
    }
}
