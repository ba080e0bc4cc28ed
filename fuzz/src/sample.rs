//! Inputs that are the same on every run.

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn script(&mut self) -> Vec<u8> {
        (0..self.below(2_000)).map(|_| self.below(256) as u8).collect()
    }
}

/// Runs a target on `count` samples, of which at least three must reach each of `expected`.
#[cfg(test)]
pub fn assert_reaches(name: &str, count: u64, expected: &[&str]) {
    let target = crate::Target::named(name);
    let mut counts = std::collections::BTreeMap::<String, u64>::new();
    for seed in 0..count {
        let input = (target.sample)(&mut Random(seed));
        let reached = std::panic::catch_unwind(|| (target.run)(&input));
        for mark in reached.unwrap_or_else(|_| panic!("sample {seed} fails")) {
            *counts.entry(mark).or_default() += 1;
        }
    }
    println!("{counts:#?}");
    let missed = Vec::from_iter(expected.iter().filter(|mark| counts.get(**mark).is_none_or(|n| *n < 3)));
    assert!(missed.is_empty(), "too few samples reach {missed:?}");
}
