//! Removes a chance match by changing one of its instructions. Every other instruction keeps its address, and
//! a call its return address. So jumps, jump tables, unwind tables and Go's stack maps all stay right.

use crate::boundaries::Boundaries;
use crate::editor::{Editor, INT3, Patch};
use crate::finding::Repair;
use crate::functions::{Convention, Functions};
use crate::rewrite::{self, Entry};
use iced_x86::{Code, Encoder, Instruction};

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const NOP: u8 = 0x90;
const BRANCH_BYTES: usize = 5;
/// `add %ebp, %edi`, and the same with the operands' fields exchanged.
const ADDITIONS: [[u8; 2]; 2] = [[0x01, 0xef], [0x03, 0xfd]];
/// Gaps before a trampoline, for when the distance to it or back holds a match.
const GAPS: [usize; 6] = [0, 1, 2, 3, 257, 514];

pub struct Reencoder<'a, 'b> {
    pub editor: &'b mut Editor<'a>,
    pub boundaries: &'b Boundaries<'a>,
    pub functions: &'b Functions<'a>,
    /// Of the match.
    pub address: u64,
}

impl Reencoder<'_, '_> {
    /// Tries each way, the cheapest first, on each of the instructions that hold the match.
    pub fn repair(&mut self, holders: &[Instruction]) -> Option<Repair> {
        let mut any =
            |way: fn(&mut Self, &Instruction) -> bool| holders.iter().any(|holder| way(self, holder));
        if any(Self::in_place) {
            Some(Repair::Reencode)
        } else if any(Self::redirect) {
            Some(Repair::Redirect)
        } else {
            any(Self::move_out).then_some(Repair::Move)
        }
    }

    fn in_place(&mut self, instruction: &Instruction) -> bool {
        let bytes = if encode(&[*instruction], instruction.ip()).is_some_and(|bytes| bytes == ADDITIONS[0]) {
            Some(ADDITIONS[1].to_vec())
        } else {
            rewrite::exchange_address_registers(instruction)
                .and_then(|other| encode(&[other], instruction.ip()))
        };
        let bytes = bytes.filter(|bytes| bytes.len() == instruction.len());
        bytes.is_some_and(|bytes| self.editor.try_change(self.address, &[(instruction.ip(), bytes)], &[]))
    }

    /// Leaves a branch where it is, and sends it through a jump to its target.
    fn redirect(&mut self, branch: &Instruction) -> bool {
        let end = branch.next_ip();
        if branch.is_call_near() || branch.is_jmp_near() || branch.is_jcc_near() {
            let Some(onward) = jump_to(branch.near_branch_target()) else { return false };
            return self
                .add_trampoline(&[onward], |start| Some(vec![(end - 4, distance(end, start)?.to_vec())]));
        }
        let Some(onward) = rewrite::call_as_jump(branch) else { return false };
        let Some(nops) = branch.len().checked_sub(BRANCH_BYTES) else { return false };
        self.add_trampoline(&[onward], |start| {
            Some(vec![(branch.ip(), [&vec![NOP; nops][..], &[CALL], &distance(end, start)?].concat())])
        })
    }

    fn move_out(&mut self, instruction: &Instruction) -> bool {
        let convention = self.functions.convention(instruction.ip());
        let (Some(entry), Some(back)) = (Entry::of(instruction, convention), jump_to(instruction.next_ip()))
        else {
            return false;
        };
        let opcode = if entry == Entry::Call { CALL } else { JUMP };
        let bodies = rewrite::equivalents(instruction, convention, entry);
        self.exits(instruction, convention).into_iter().any(|(exit, room, way_there)| {
            let patches = |start| {
                let leave = [&[opcode][..], &distance(exit + BRANCH_BYTES as u64, start)?].concat();
                Some([(exit, padded(leave, room))].into_iter().chain(way_there.clone()).collect())
            };
            bodies.iter().any(|body| self.add_trampoline(&[body, &[back][..]].concat(), patches))
        })
    }

    /// Places for the branch to a trampoline: the address, the room there, and the patch that leads to it.
    /// An instruction that is too short for it jumps to nearby padding first, but not in Go, whose runtime
    /// could stop a thread there and misread its frame.
    fn exits(&self, instruction: &Instruction, convention: Convention) -> Vec<(u64, usize, Option<Patch>)> {
        let (start, length) = (instruction.ip(), instruction.len());
        if length >= BRANCH_BYTES {
            return vec![(start, length, None)];
        }
        if length < 2 || convention != Convention::SystemV {
            return Vec::new();
        }
        let from = start + 2;
        let gaps = self.boundaries.dead_padding(&self.editor.file, from.saturating_sub(128)..from + 128);
        let hop = |to: u64| (start, padded(vec![SHORT_JUMP, to.wrapping_sub(from) as u8], length));
        gaps.into_iter()
            .map(|gap| (gap.start, (gap.end - gap.start) as usize, Some(hop(gap.start))))
            .collect()
    }

    /// `patches` is given the trampoline's address.
    fn add_trampoline(&mut self, body: &[Instruction], patches: impl Fn(u64) -> Option<Vec<Patch>>) -> bool {
        GAPS.into_iter().any(|gap| {
            let start = self.editor.next_trampoline() + gap as u64;
            let (Some(code), Some(patches)) = (encode(body, start), patches(start)) else { return false };
            self.editor.try_change(self.address, &patches, &[vec![INT3; gap], code].concat())
        })
    }
}

fn encode(instructions: &[Instruction], mut address: u64) -> Option<Vec<u8>> {
    let mut encoder = Encoder::new(64);
    for instruction in instructions {
        address += encoder.encode(instruction, address).ok()? as u64;
    }
    Some(encoder.take_buffer())
}

fn jump_to(target: u64) -> Option<Instruction> {
    Instruction::with_branch(Code::Jmp_rel32_64, target).ok()
}

fn distance(from: u64, to: u64) -> Option<[u8; 4]> {
    Some(i32::try_from(to.wrapping_sub(from) as i64).ok()?.to_le_bytes())
}

fn padded(mut bytes: Vec<u8>, length: usize) -> Vec<u8> {
    bytes.resize(length, INT3);
    bytes
}
