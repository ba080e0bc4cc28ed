//! Works out where instructions really start. To rewrite bytes that are data, or to cut an instruction in the
//! wrong place, would change the program, so bytes without good evidence stay unknown.

use crate::functions::Functions;
use crate::program::{Program, filled};
use elf::abi::ET_EXEC;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};
use std::collections::HashSet;
use std::ops::Range;
use sure_scan::MATCH_LEN;

const MAX_INSTRUCTION: u64 = 15;
const JUMP_BYTES: u64 = 5;

/// A bit for each byte of the file.
struct Marks(Vec<u64>);

impl Marks {
    fn new(program: &Program) -> Self {
        Self(vec![0; program.file.len().div_ceil(64)])
    }

    fn has(&self, program: &Program, address: u64) -> bool {
        program.code_offset(address).is_some_and(|at| self.0[at / 64] >> (at % 64) & 1 != 0)
    }

    fn set(&mut self, program: &Program, address: u64) {
        if let Some(at) = program.code_offset(address) {
            self.0[at / 64] |= 1 << (at % 64);
        }
    }
}

pub struct Boundaries<'a> {
    program: &'a Program<'a>,
    /// Instructions to which direct branches lead from the start of a function.
    reached: Marks,
    /// Instructions of functions that were decoded from start to end.
    swept: Marks,
}

impl<'a> Boundaries<'a> {
    /// Looks as far as is needed for the matches at these addresses.
    pub fn find(program: &'a Program<'a>, functions: &Functions, matches: &[u64]) -> Self {
        let mut boundaries = Self { program, reached: Marks::new(program), swept: Marks::new(program) };
        if matches.iter().any(|&address| functions.go.at(address).is_none()) {
            // A call or a system call may not return. What follows it is data if the code points there.
            let (_, operands) = follow_branches(program, functions, &Marks::new(program));
            boundaries.reached = follow_branches(program, functions, &operands).0;
        }
        let mut done = HashSet::new();
        for address in matches.iter().flat_map(|&address| address..address + MATCH_LEN as u64) {
            let go = functions.go.at(address).map(|function| function.range.clone());
            let Some(function) = go.clone().or_else(|| functions.around(address)) else { continue };
            // Go puts no data in its text.
            if done.insert(function.clone()) && (go.is_some() || boundaries.is_all_code(&function)) {
                for instruction in sweep(program, &function).take_while(|decoded| !decoded.is_invalid()) {
                    boundaries.swept.set(program, instruction.ip());
                }
            }
        }
        boundaries
    }

    /// The instruction that holds this byte of `file`, if exactly one does and no other starts inside it.
    pub fn instruction_at(&self, file: &[u8], address: u64) -> Option<Instruction> {
        let starts = (address.saturating_sub(MAX_INSTRUCTION - 1)..=address).filter(|&at| self.is_start(at));
        let mut holders = starts.map(|at| decode(self.program, file, at)).filter(|it| it.next_ip() > address);
        let instruction = holders.next().filter(|instruction| !instruction.is_invalid())?;
        let overlaps = (instruction.ip() + 1..instruction.next_ip()).any(|at| self.is_start(at));
        (!overlaps && holders.next().is_none()).then_some(instruction)
    }

    /// Alignment padding that is never run, has room for a jump, and starts in this range.
    pub fn dead_padding(&self, file: &[u8], within: Range<u64>) -> Vec<Range<u64>> {
        let before = within.start.saturating_sub(MAX_INSTRUCTION)..within.end;
        let ends =
            before.filter(|&at| self.is_start(at)).map(|at| decode(self.program, self.program.file, at));
        let gaps = ends.filter(|end| matches!(end.mnemonic(), Mnemonic::Jmp | Mnemonic::Ret));
        let gaps = gaps.map(|end| end.next_ip()..end.next_ip().next_multiple_of(16));
        gaps.filter(|gap| within.contains(&gap.start) && self.is_dead_padding(file, gap)).collect()
    }

    fn is_dead_padding(&self, file: &[u8], gap: &Range<u64>) -> bool {
        let code = self.program.code(file, gap.clone());
        // A compiler may start a label with a one-byte NOP, and a table may lead there.
        let pads = |it: Instruction| it.mnemonic() == Mnemonic::Int3 || it.mnemonic() == Mnemonic::Nop;
        gap.end - gap.start >= JUMP_BYTES
            && code[0] != 0x90
            && Decoder::new(64, &code, DecoderOptions::NONE).into_iter().all(pads)
            && !gap.clone().any(|at| self.reached.has(self.program, at))
    }

    fn is_start(&self, address: u64) -> bool {
        self.reached.has(self.program, address) || self.swept.has(self.program, address)
    }

    /// Only tables lead to the cases of a switch and to landing pads. They count as code if nothing in their
    /// function looks like data.
    fn is_all_code(&self, function: &Range<u64>) -> bool {
        let (mut end, mut falls_off) = (function.start, true);
        for instruction in sweep(self.program, function) {
            let is_odd = instruction.is_privileged() && instruction.mnemonic() != Mnemonic::Hlt;
            // Branches over a LOCK prefix land inside an instruction.
            let mut inside =
                instruction.ip() + 1 + u64::from(instruction.has_lock_prefix())..instruction.next_ip();
            if instruction.is_invalid()
                || is_odd
                || inside.any(|at| self.reached.has(self.program, at))
                || operand_addresses(self.program, &instruction)
                    .any(|at| at != function.start && function.contains(&at))
            {
                return false;
            }
            if instruction.mnemonic() != Mnemonic::Nop {
                falls_off = !stops(&instruction) && !is_call(&instruction);
            }
            end = instruction.next_ip();
        }
        end == function.end && !falls_off
    }
}

/// The instructions that run if every direct branch is taken and not taken, and the addresses of code that
/// they use as operands. No instruction is assumed to run on into `data`.
fn follow_branches(program: &Program, functions: &Functions, data: &Marks) -> (Marks, Marks) {
    let (mut reached, mut operands) = (Marks::new(program), Marks::new(program));
    let mut pending = [&functions.starts[..], &[program.elf.ehdr.e_entry]].concat();
    while let Some(address) = pending.pop() {
        if program.code_offset(address).is_none() || reached.has(program, address) {
            continue;
        }
        let instruction = decode(program, program.file, address);
        if instruction.is_invalid() || functions.objects.at(address).is_some() {
            continue;
        }
        reached.set(program, address);
        operand_addresses(program, &instruction).for_each(|operand| operands.set(program, operand));
        if instruction.op0_kind() == OpKind::NearBranch64 {
            pending.push(instruction.near_branch_target());
        }
        let next = instruction.next_ip();
        let ends_function = || functions.around(address).is_some_and(|function| function.end == next);
        if !(stops(&instruction) || data.has(program, next) || is_call(&instruction) && ends_function()) {
            pending.push(next);
        }
    }
    (reached, operands)
}

fn decode(program: &Program, file: &[u8], address: u64) -> Instruction {
    let length = MAX_INSTRUCTION as usize;
    let decode = |code: &[u8]| Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode();
    match (program.code_offset(address), program.bytes_from(address)) {
        (Some(at), Some(rest)) if rest.len() >= length => decode(&file[at..at + length]),
        _ => decode(&program.code(file, address..address + MAX_INSTRUCTION)),
    }
}

fn sweep<'a>(program: &Program<'a>, function: &Range<u64>) -> impl Iterator<Item = Instruction> + use<'a> {
    let load = program.code_segments().find(|load| filled(load).contains(&function.start));
    let code =
        load.map_or(&[][..], |load| &program.contents(load)[(function.start - load.p_vaddr) as usize..]);
    let code = &code[..code.len().min((function.end - function.start) as usize)];
    Decoder::with_ip(64, code, function.start, DecoderOptions::NONE).into_iter()
}

fn stops(instruction: &Instruction) -> bool {
    use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
    matches!(instruction.flow_control(), UnconditionalBranch | IndirectBranch | Return | Exception)
        || matches!(instruction.mnemonic(), Mnemonic::Hlt | Mnemonic::Int3)
}

fn is_call(instruction: &Instruction) -> bool {
    matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
}

/// The operands that could be addresses, other than the target of a branch.
fn operand_addresses(program: &Program, instruction: &Instruction) -> impl Iterator<Item = u64> {
    let is_fixed = program.elf.ehdr.e_type == ET_EXEC;
    let loads_address = is_fixed && matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Push);
    (0..instruction.op_count()).filter_map(move |operand| match instruction.op_kind(operand) {
        OpKind::Memory if is_fixed || instruction.is_ip_rel_memory_operand() => {
            Some(instruction.memory_displacement64())
        }
        _ => instruction.try_immediate(operand).ok().filter(|_| loads_address),
    })
}
