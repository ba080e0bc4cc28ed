//! No file makes the inspector panic, or call a copy repaired that is not.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};
use std::cell::Cell;
use std::process::Command;
use sure_inspect::{Repair, inspect};

/// What must hold for any bytes. Returns whether they were repaired.
fn check(file: &[u8]) -> bool {
    let Ok(inspection) = inspect(file) else { return false };
    let findings = &inspection.findings;
    let is_repairable = !findings.is_empty() && findings.iter().all(|finding| finding.outcome.is_ok());
    assert_eq!(inspection.repaired.is_some(), is_repairable);
    let mut symbols = findings.iter().filter_map(|finding| finding.symbol.as_ref());
    assert!(symbols.all(|symbol| symbol.chars().all(|letter| (' '..='~').contains(&letter))));
    if let Some(repaired) = &inspection.repaired {
        assert!(inspect(repaired).unwrap().findings.is_empty());
    }
    is_repairable
}

fn seed() -> Vec<u8> {
    let path = format!("{}/seed-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let flags = ["-nostdlib", "-static", "-Wl,-z,noseparate-code,--eh-frame-hdr", "tests/seed.s", "-o"];
    assert!(Command::new("cc").args(flags).arg(&path).status().unwrap().success());
    let seed = std::fs::read(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    seed
}

#[test]
fn mutated_programs_are_repaired_or_refused() {
    let seed = seed();
    let outcomes = Vec::from_iter(inspect(&seed).unwrap().findings.iter().map(|finding| finding.outcome));
    for repair in [Repair::Trap, Repair::Reencode, Repair::Redirect, Repair::Move, Repair::Split] {
        assert!(outcomes.contains(&Ok(repair)), "{outcomes:?}");
    }
    assert!(check(&seed), "{outcomes:?}");

    // Most of the file is padding, where a change would test nothing.
    let places = Vec::from_iter(
        (0..seed.len() - 8).filter(|&at| seed[at.saturating_sub(8)..at + 8].iter().any(|&byte| byte != 0)),
    );
    let extremes =
        vec![vec![0; 8], vec![0xff; 8], vec![0xff, 0x7f], vec![0x0f, 0x01, 0xef], vec![0x0f, 0xae, 0x28]];
    let bytes = prop_oneof![prop::collection::vec(any::<u8>(), 1..3), prop::sample::select(extremes)];
    let edits = prop::collection::vec((prop::sample::select(places), bytes), 1..6);
    let cut = prop::option::weighted(0.05, any::<Index>());

    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(10_000)
    };
    let repaired = Cell::new(0);
    let result = TestRunner::new(config).run(&(edits, cut), |(edits, cut)| {
        let mut file = seed.clone();
        for (at, bytes) in edits {
            file[at..][..bytes.len()].copy_from_slice(&bytes);
        }
        file.truncate(cut.map_or(seed.len(), |cut| cut.index(seed.len())));
        repaired.set(repaired.get() + u32::from(check(&file)));
        Ok(())
    });
    result.unwrap();
    assert!((1000..9000).contains(&repaired.get()), "{} were repaired", repaired.get());
}
