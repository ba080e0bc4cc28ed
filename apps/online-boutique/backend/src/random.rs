//! Cheap randomness for choices that nobody gains by predicting.

use std::cell::RefCell;

use fastrand::Rng;
use uuid::Uuid;

thread_local! {
    static RNG: RefCell<Rng> = RefCell::new(Rng::with_seed(seed()));
}

pub fn with_rng<T>(draw: impl FnOnce(&mut Rng) -> T) -> T {
    RNG.with_borrow_mut(draw)
}

/// 64 unpredictable bits.
pub fn seed() -> u64 {
    let (high, low) = Uuid::new_v4().as_u64_pair();
    high ^ low
}

pub fn uuid_text(uuid: Uuid) -> String {
    uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()).to_owned()
}
