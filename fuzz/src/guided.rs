//! The entry for libFuzzer. It owns the command line, so the settings come from the environment.

use crate::Target;
use crate::sample::Random;
use std::sync::LazyLock;

const SAMPLES: u64 = 64;

static TARGET: LazyLock<Target> = LazyLock::new(|| Target::named(&setting("SURE_FUZZ_TARGET")));

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; use scripts/fuzz"))
}

fn seed_corpus() {
    for seed in 0..SAMPLES {
        let path = format!("{}/sample-{seed}", setting("SURE_FUZZ_CORPUS"));
        std::fs::write(path, (TARGET.sample)(&mut Random(seed))).expect("the corpus is writable");
    }
}

#[cfg(feature = "guided")]
libfuzzer_sys::fuzz_target!(init: seed_corpus(), |input: &[u8]| drop((TARGET.run)(input)));
