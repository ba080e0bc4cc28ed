//! An input as a series of choices.

/// Gives zeros once it is used up.
pub struct Script<'a>(pub &'a [u8]);

impl Script<'_> {
    pub fn is_over(&self) -> bool {
        self.0.is_empty()
    }

    /// `limit` is at most 256.
    pub fn below(&mut self, limit: usize) -> usize {
        usize::from(self.0.split_off_first().copied().unwrap_or(0)) % limit
    }

    /// Never true once the script is over.
    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Mostly one of the latest, which are the likeliest to be alive.
    pub fn pick_recent<T: Copy>(&mut self, choices: &[T]) -> Option<T> {
        let depth = self.pick(&[1, 1, 2, 4, 64]).min(choices.len());
        (depth > 0).then(|| self.pick(&choices[choices.len() - depth..]))
    }
}
