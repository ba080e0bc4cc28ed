//! Other ways to do what one instruction does. None changes a flag, a register or the red zone that the
//! instruction would not. The caller picks one whose bytes hold no match.

use crate::functions::Convention;
use iced_x86::Register::{RAX, RBX, RCX, RDI, RDX, RSI, RSP};
use iced_x86::{
    Code, FlowControl, Instruction, InstructionInfoFactory, MemoryOperand, Mnemonic, OpKind, Register,
};

const RED_ZONE: i64 = 128;
/// Amounts to take out of a displacement, so that each of its bytes changes.
const SPLITS: [i64; 3] = [0x0111_1111, -0x0111_1111, 0x0222_2222];

/// A way to load a constant without its bytes. Neither NOT nor BSWAP touches the flags.
#[derive(Clone, Copy)]
struct Disguise {
    inverted: bool,
    swapped: bool,
}

const DISGUISES: [Disguise; 3] = [
    Disguise { inverted: true, swapped: false },
    Disguise { inverted: false, swapped: true },
    Disguise { inverted: true, swapped: true },
];

/// How a trampoline is entered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Jump,
    /// Go turns a fault into a panic only at an address that it knows, or else at the return address on top
    /// of the stack. So an instruction that may fault is called, and its trampoline drops that address.
    Call,
}

impl Entry {
    /// `None` if the instruction cannot run elsewhere.
    pub fn of(instruction: &Instruction, convention: Convention) -> Option<Self> {
        let continues = instruction.flow_control() == FlowControl::Next;
        match convention {
            _ if !continues && !instruction.is_jmp_near_indirect() => None,
            _ if convention == Convention::SystemV || !may_fault(instruction) => Some(Self::Jump),
            Convention::Go if continues && !uses_stack_pointer(instruction) => Some(Self::Call),
            _ => None,
        }
    }
}

/// The same instruction with base and index exchanged, which changes its SIB byte.
pub fn exchange_address_registers(instruction: &Instruction) -> Option<Instruction> {
    let (base, index) = (instruction.memory_base(), instruction.memory_index());
    let mut exchanged = *instruction;
    exchanged.set_memory_base(index);
    exchanged.set_memory_index(base);
    (base.is_gpr64() && index.is_gpr64() && instruction.memory_index_scale() == 1).then_some(exchanged)
}

/// The jump that goes where an indirect call would, once its return address is pushed.
pub fn call_as_jump(call: &Instruction) -> Option<Instruction> {
    let mut jump = *call;
    jump.set_code(Code::Jmp_rm64);
    (call.code() == Code::Call_rm64 && call.op0_kind() == OpKind::Memory).then(|| below(jump, 8))
}

/// Bodies for a trampoline, the cheapest first.
pub fn equivalents(instruction: &Instruction, convention: Convention, entry: Entry) -> Vec<Vec<Instruction>> {
    let instruction = &if entry == Entry::Call { below(*instruction, 8) } else { *instruction };
    let mut bodies = vec![Some(vec![*instruction]), push_inverted(instruction)];
    if instruction.flow_control() == FlowControl::Next && !uses_stack_pointer(instruction) {
        bodies.extend(DISGUISES.map(|disguise| load_register(instruction, disguise)));
        bodies.extend(SPLITS.map(|split| add_twice(instruction, split)));
        for split in [None].into_iter().chain(SPLITS.map(Some)) {
            let disguises = [None].into_iter().chain(DISGUISES.map(Some));
            bodies.extend(disguises.map(|disguise| with_scratch(instruction, convention, split, disguise)));
        }
    }
    let leave = (entry == Entry::Call).then(|| lea(RSP, RSP, 8)).flatten();
    bodies.into_iter().flatten().map(|body| body.into_iter().chain(leave).collect()).collect()
}

fn push_inverted(push: &Instruction) -> Option<Vec<Instruction>> {
    (push.code() == Code::Pushq_imm32).then_some(())?;
    Some(vec![
        Instruction::with1(Code::Pushq_imm32, !(push.immediate32to64() as i32)).ok()?,
        Instruction::with1(Code::Not_rm64, MemoryOperand::with_base(RSP)).ok()?,
    ])
}

/// A MOV of a constant to a whole register needs no scratch.
fn load_register(mov: &Instruction, disguise: Disguise) -> Option<Vec<Instruction>> {
    (mov.mnemonic() == Mnemonic::Mov).then_some(())?;
    load(whole_destination(mov)?, mov.try_immediate(1).ok()?, disguise)
}

/// Nor does a LEA, which can add the rest of its displacement to its result.
fn add_twice(original: &Instruction, split: i64) -> Option<Vec<Instruction>> {
    (original.mnemonic() == Mnemonic::Lea).then_some(())?;
    let result = whole_destination(original)?;
    let rest = MemoryOperand::with_base_displ(result, split);
    let second = Instruction::with2(original.code(), original.op0_register(), rest).ok()?;
    Some(vec![partial_address(result, original, split)?, second])
}

/// Passes the address, the constant or both in registers that are saved on the stack meanwhile.
fn with_scratch(
    original: &Instruction,
    convention: Convention,
    split: Option<i64>,
    disguise: Option<Disguise>,
) -> Option<Vec<Instruction>> {
    let (frame, slots) = match convention {
        Convention::SystemV => (RED_ZONE + 16, [0, 8]),
        Convention::Go => (0, [-8, -16]),
        Convention::GoRuntime => return None,
    };
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(original).used_registers();
    let is_free = |free: &Register| used.iter().all(|used| used.register().full_register() != *free);
    let mut free = [RAX, RCX, RDX, RBX, RSI, RDI].into_iter().filter(is_free);
    let (mut instruction, mut body, mut scratch) = (below(*original, frame), Vec::new(), Vec::new());

    if let Some(split) = split {
        let address = free.next()?;
        scratch.push(address);
        body.push(partial_address(address, &instruction, split)?);
        instruction.set_memory_base(address);
        instruction.set_memory_index(Register::None);
        instruction.set_memory_index_scale(1);
        instruction.set_memory_displacement64(split as u64);
        instruction.set_memory_displ_size(8);
    }
    if let Some(disguise) = disguise {
        let constant = free.next()?;
        scratch.push(constant);
        let value = instruction.try_immediate(instruction.op_count().checked_sub(1)?).ok()?;
        body.extend(load(constant, value, disguise)?);
        body.extend(with_constant_in(constant, &instruction)?);
    } else {
        body.push(instruction);
    }

    for (register, slot) in scratch.into_iter().zip(slots) {
        let slot = MemoryOperand::with_base_displ(RSP, slot);
        body.insert(0, Instruction::with2(Code::Mov_rm64_r64, slot, register).ok()?);
        body.push(Instruction::with2(Code::Mov_r64_rm64, register, slot).ok()?);
    }
    if frame != 0 {
        body.insert(0, lea(RSP, RSP, -frame)?);
        body.push(lea(RSP, RSP, frame)?);
    }
    Some(body)
}

/// The instruction with a register in place of its last operand. A multiplication overwrites that register.
fn with_constant_in(register: Register, original: &Instruction) -> Option<Vec<Instruction>> {
    use Code::*;
    let bytes = match original.op0_kind() {
        OpKind::Register => original.op0_register().size(),
        _ => original.memory_size().size(),
    };
    let width = [2, 4, 8].iter().position(|&width| width == bytes)?;
    let register = [Register::AX, Register::EAX, RAX][width] + register.number() as u32;
    let moves = [Mov_rm16_r16, Mov_rm32_r32, Mov_rm64_r64];
    let mut instruction = *original;
    instruction.set_code(
        match original.mnemonic() {
            Mnemonic::Adc => [Adc_rm16_r16, Adc_rm32_r32, Adc_rm64_r64],
            Mnemonic::Add => [Add_rm16_r16, Add_rm32_r32, Add_rm64_r64],
            Mnemonic::And => [And_rm16_r16, And_rm32_r32, And_rm64_r64],
            Mnemonic::Cmp => [Cmp_rm16_r16, Cmp_rm32_r32, Cmp_rm64_r64],
            Mnemonic::Imul => [Imul_r16_rm16, Imul_r32_rm32, Imul_r64_rm64],
            Mnemonic::Mov => moves,
            Mnemonic::Or => [Or_rm16_r16, Or_rm32_r32, Or_rm64_r64],
            Mnemonic::Sbb => [Sbb_rm16_r16, Sbb_rm32_r32, Sbb_rm64_r64],
            Mnemonic::Sub => [Sub_rm16_r16, Sub_rm32_r32, Sub_rm64_r64],
            Mnemonic::Test => [Test_rm16_r16, Test_rm32_r32, Test_rm64_r64],
            Mnemonic::Xor => [Xor_rm16_r16, Xor_rm32_r32, Xor_rm64_r64],
            _ => return None,
        }[width],
    );
    if original.mnemonic() == Mnemonic::Imul {
        instruction.set_op0_register(register);
        return Some(vec![
            instruction,
            Instruction::with2(moves[width], original.op0_register(), register).ok()?,
        ]);
    }
    instruction.set_op1_kind(OpKind::Register);
    instruction.set_op1_register(register);
    Some(vec![instruction])
}

fn load(
    register: Register,
    value: u64,
    Disguise { inverted, swapped }: Disguise,
) -> Option<Vec<Instruction>> {
    let value = if inverted { !value } else { value };
    let value = if swapped { value.swap_bytes() } else { value };
    let first = Instruction::with2(Code::Mov_r64_imm64, register, value);
    let undo = [(swapped, Code::Bswap_r64), (inverted, Code::Not_rm64)];
    let undo =
        undo.into_iter().filter(|(needed, _)| *needed).map(|(_, code)| Instruction::with1(code, register));
    [first].into_iter().chain(undo).map(Result::ok).collect()
}

/// Puts the address of the memory operand, less `split`, in a register.
fn partial_address(register: Register, instruction: &Instruction, split: i64) -> Option<Instruction> {
    let (base, index) = (instruction.memory_base(), instruction.memory_index());
    let is_plain = has_memory_operand(instruction)
        && [base, index].iter().all(|part| part.is_gpr64() || *part == Register::None)
        // This size stands for addresses that wrap at 32 bits.
        && instruction.memory_displ_size() != 4;
    let displacement = (instruction.memory_displacement64() as i64).wrapping_sub(split);
    let scale = instruction.memory_index_scale();
    let address = MemoryOperand::with_base_index_scale_displ_size(base, index, scale, displacement, 8);
    Instruction::with2(Code::Lea_r64_m, register, address).ok().filter(|_| is_plain)
}

/// The instruction for a stack pointer that is this much lower.
fn below(mut instruction: Instruction, bytes: i64) -> Instruction {
    if instruction.memory_base().full_register() == RSP {
        instruction.set_memory_displacement64(instruction.memory_displacement64().wrapping_add_signed(bytes));
        instruction.set_memory_displ_size(1);
    }
    instruction
}

fn lea(register: Register, base: Register, displacement: i64) -> Option<Instruction> {
    Instruction::with2(Code::Lea_r64_m, register, MemoryOperand::with_base_displ(base, displacement)).ok()
}

/// The 64-bit register that the instruction overwrites in full.
fn whole_destination(instruction: &Instruction) -> Option<Register> {
    let register = instruction.op0_register();
    (register.is_gpr32() || register.is_gpr64()).then(|| register.full_register())
}

fn has_memory_operand(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// Other than as the base of an address.
fn uses_stack_pointer(instruction: &Instruction) -> bool {
    instruction.is_stack_instruction()
        || (0..instruction.op_count()).any(|operand| instruction.op_register(operand).full_register() == RSP)
}

fn may_fault(instruction: &Instruction) -> bool {
    let is_always_mapped = matches!(instruction.memory_base(), Register::RIP | RSP)
        && instruction.memory_index() == Register::None;
    match instruction.mnemonic() {
        Mnemonic::Lea | Mnemonic::Nop => false,
        Mnemonic::Div | Mnemonic::Idiv => true,
        _ => instruction.is_string_instruction() || has_memory_operand(instruction) && !is_always_mapped,
    }
}
