//! The inspector as `sure` runs it. It reads an executable from standard input, and writes its findings as
//! one line of JSON. With `repair`, the repaired executable follows, if there is one.

use std::error::Error;
use std::io::{Read, Write, stdin, stdout};
use std::process::ExitCode;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let repair = match Vec::from_iter(std::env::args_os().skip(1)).as_slice() {
        [mode] if mode == "report" => false,
        [mode] if mode == "repair" => true,
        _ => return Err("usage: sure-inspect report|repair <EXECUTABLE; or use `sure inspect`".into()),
    };
    let mut file = Vec::new();
    stdin().take(sure_inspect::MAX_BYTES as u64 + 1).read_to_end(&mut file)?;
    let inspection = sure_inspect::inspect(&file)?;
    let mut out = stdout().lock();
    writeln!(out, "{}", serde_json::to_string(&inspection.findings)?)?;
    if let Some(repaired) = inspection.repaired.filter(|_| repair) {
        out.write_all(&repaired)?;
    }
    Ok(out.flush()?)
}
