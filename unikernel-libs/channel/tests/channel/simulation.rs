//! Several endpoints and a keeper under random schedules and random deaths.

use crate::{seeded, support::script};
use proptest::{collection::vec, prelude::*};

proptest! {
    #![proptest_config(seeded::config(400))]

    #[test]
    fn every_call_ends_rightly_and_everything_is_freed(script in vec(any::<u8>(), 0..2_000)) {
        script::run_honest(&script);
    }
}
