//! Finds the byte sequences that could change PKRU. Code can jump to any byte, so every offset counts.
#![no_std]

/// Both sequences are this long, without their prefixes and operands.
pub const MATCH_LEN: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    Wrpkru,
    Xrstor,
}

impl Instruction {
    #[inline]
    pub fn starting(bytes: &[u8]) -> Option<Self> {
        match *bytes {
            [0x0f, 0x01, 0xef, ..] => Some(Self::Wrpkru),
            // With a register in place of a memory operand, it is LFENCE.
            [0x0f, 0xae, operand, ..] if operand >> 3 & 7 == 5 && operand >> 6 != 3 => Some(Self::Xrstor),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Wrpkru => "WRPKRU",
            Self::Xrstor => "XRSTOR",
        }
    }
}

/// Every match and its offset, in order.
pub fn matches(code: &[u8]) -> impl Iterator<Item = (usize, Instruction)> {
    let mut next = 0;
    core::iter::from_fn(move || {
        while next < code.len() {
            next += clean_prefix(&code[next..]);
            let offset = next;
            next += 1;
            if let Some(instruction) = Instruction::starting(&code[offset..]) {
                return Some((offset, instruction));
            }
        }
        None
    })
}

/// A number of bytes at which no match starts. It tests eight offsets at once, since every load pays for this.
#[inline]
fn clean_prefix(code: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    let firsts = code.as_chunks().0;
    let seconds = code.get(1..).unwrap_or_default().as_chunks().0;
    for (index, (first, second)) in firsts.iter().zip(seconds).enumerate() {
        let (escape, second) = (u64::from_le_bytes(*first) ^ (0x0f * ONES), u64::from_le_bytes(*second));
        let suspects = zero_bytes(escape | (second ^ ONES)) | zero_bytes(escape | (second ^ (0xae * ONES)));
        if suspects != 0 {
            return 8 * index + suspects.trailing_zeros() as usize / 8;
        }
    }
    8 * seconds.len()
}

#[cfg(test)]
mod tests {
    extern crate std;
    use super::*;
    use proptest::prelude::*;
    use std::vec::Vec;

    #[test]
    fn fences_and_their_other_neighbours_pass() {
        let (lfence, rdpkru, xsave) = ([0x0f, 0xae, 0xe8], [0x0f, 0x01, 0xee], [0x0f, 0xae, 0x20]);
        let code = [lfence, [0x0f, 0x01, 0xef], rdpkru, xsave, [0x0f, 0xae, 0x6c]].concat();
        assert_eq!(matches(&code).collect::<Vec<_>>(), [(3, Instruction::Wrpkru), (12, Instruction::Xrstor)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(2000)
        })]

        #[test]
        fn the_fast_search_agrees_with_a_look_at_every_offset(
            code in prop::collection::vec(prop::sample::select(&[0x0f_u8, 0x01, 0xef, 0xae, 0x28, 0x00, 0x0e][..]), 0..200)
        ) {
            let plain = (0..code.len()).filter_map(|offset| Some((offset, Instruction::starting(&code[offset..])?)));
            prop_assert_eq!(matches(&code).collect::<Vec<_>>(), plain.collect::<Vec<_>>());
        }
    }
}
