//! Finds WRPKRU and XRSTOR in a static executable, and repairs the matches that the program does not use.
//! The guest scans for itself, so a mistake here can break a program but cannot weaken its confinement.

mod boundaries;
mod data;
mod editor;
mod finding;
mod functions;
mod glibc;
mod golang;
mod layout;
mod names;
mod program;
mod reencode;
mod repair;
mod rewrite;

pub use finding::{Finding, Kind, Refusal, Repair};
pub use program::{Error, MAX_BYTES, MAX_MATCHES};

use program::Program;

/// A repair changes the program headers, which may be executable themselves and so hold a new match.
const MAX_ROUNDS: usize = 3;

pub struct Inspection {
    pub findings: Vec<Finding>,
    /// A copy without a match, if there are findings and none is refused.
    pub repaired: Option<Vec<u8>>,
}

pub fn inspect(file: &[u8]) -> Result<Inspection, Error> {
    let mut inspection = repair::round(&Program::parse(file)?)?;
    for _ in 0..MAX_ROUNDS {
        let Some(repaired) = &inspection.repaired else { break };
        match Program::parse(repaired).and_then(|program| repair::round(&program)) {
            Ok(again) if again.findings.is_empty() => return Ok(inspection),
            Ok(again) => inspection.repaired = again.repaired,
            Err(_) => inspection.repaired = None,
        }
    }
    if inspection.findings.iter().all(|finding| finding.outcome.is_ok()) {
        inspection.findings.iter_mut().for_each(|finding| finding.outcome = Err(Refusal::NewMatch));
    }
    Ok(Inspection { repaired: None, ..inspection })
}
