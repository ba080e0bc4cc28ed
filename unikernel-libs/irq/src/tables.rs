//! The descriptor tables, and the step down to ring 3.

use crate::{END_OF_INTERRUPT, FIRST_DEVICE_VECTOR, ON_RUNTIME_FAULT, PLAIN_FLAGS, VECTORS};
use core::arch::asm;
use core::sync::atomic::Ordering::Relaxed;

const NUCLEUS_CODE: u64 = 0x08;
pub const USER_DATA: u64 = 0x18 | 3;
pub const USER_CODE: u64 = 0x20 | 3;
const TASK: u64 = 0x28;

const STAR: u32 = 0xc000_0081;
const LSTAR: u32 = 0xc000_0082;
const FLAG_MASK: u32 = 0xc000_0084;
const BREAKPOINT: u8 = 3;

#[repr(C, align(16))]
struct Tables {
    interrupts: [[u64; 2]; VECTORS as usize],
    /// There is no 32-bit code segment: under one, the gate's bytes would decode as other instructions.
    segments: [u64; 7],
    task: [u32; 26],
}

#[unsafe(link_section = ".nucleus_data")]
static mut TABLES: Tables =
    Tables { interrupts: [[0; 2]; VECTORS as usize], segments: [0; 7], task: [0; 26] };

unsafe extern "C" {
    fn sure_nucleus_vectors();
    fn sure_nucleus_system_call();
    fn sure_nucleus_stack_top();
}

fn interrupt_gate(vector: u8) -> [u64; 2] {
    let handler = sure_nucleus_vectors as *const () as u64 + 16 * u64::from(vector);
    // A fault always gets a good stack, even in the two instructions after SYSCALL.
    let own_stack = u64::from(vector < FIRST_DEVICE_VECTOR);
    let kind = if vector == BREAKPOINT { 0xee } else { 0x8e };
    [
        handler & 0xffff | NUCLEUS_CODE << 16 | own_stack << 32 | kind << 40 | (handler >> 16 & 0xffff) << 48,
        handler >> 32,
    ]
}

fn tables_at(task_address: u64) -> Tables {
    let stack = sure_nucleus_stack_top as *const () as u64;
    let mut task = [0; 26];
    for stack_field in [1, 9] {
        (task[stack_field], task[stack_field + 1]) = (stack as u32, (stack >> 32) as u32);
    }
    // The I/O bitmap starts past the end, so ring 3 has no port.
    task[25] = 104 << 16;
    let (code, data, ring_3) = (0x00af_9b00_0000_ffff, 0x00cf_9300_0000_ffff, 3 << 45);
    let task_segment =
        103 | (task_address & 0xff_ffff) << 16 | 0x89 << 40 | (task_address >> 24 & 0xff) << 56;
    Tables {
        interrupts: core::array::from_fn(|vector| interrupt_gate(vector as u8)),
        segments: [0, code, data, data | ring_3, code | ring_3, task_segment, task_address >> 32],
        task,
    }
}

fn table_register<T>(table: *const T) -> [u16; 5] {
    let base = table as u64;
    [size_of::<T>() as u16 - 1, base as u16, (base >> 16) as u16, (base >> 32) as u16, (base >> 48) as u16]
}

/// Installs the nucleus, and returns in ring 3 with the runtime's rights and interrupts on.
///
/// # Safety
/// Call it once, in ring 0, with the code segment 8. `end_of_interrupt` is the mapped register of the APIC.
pub unsafe fn install(end_of_interrupt: u64, on_runtime_fault: extern "C" fn(u64) -> !) {
    END_OF_INTERRUPT.store(end_of_interrupt, Relaxed);
    ON_RUNTIME_FAULT.store(on_runtime_fault as usize as u64, Relaxed);
    let tables = &raw mut TABLES;
    let system_call = sure_nucleus_system_call as *const () as u64;
    // SAFETY: nothing else runs yet, the tables last for ever, and the stack is the same after the IRETQ.
    unsafe {
        tables.write(tables_at(&raw const (*tables).task as u64));
        asm!("lgdt [{}]", in(reg) &table_register(&raw const (*tables).segments));
        asm!("lidt [{}]", in(reg) &table_register(&raw const (*tables).interrupts));
        asm!("ltr {:x}", in(reg) TASK);
        // Nor is there a local table, in which a function could find segments.
        asm!("lldt {:x}", in(reg) 0);
        for (register, value) in [(STAR, NUCLEUS_CODE << 32), (LSTAR, system_call), (FLAG_MASK, 0x4_7700)] {
            asm!("wrmsr", in("ecx") register, in("eax") value as u32, in("edx") (value >> 32) as u32);
        }
        asm!(
            "mov rax, rsp",
            "push {data}",
            "push rax",
            "push {flags}",
            "push {code}",
            "lea rax, [rip + 2f]",
            "push rax",
            "iretq",
            "2:",
            data = const USER_DATA,
            flags = const PLAIN_FLAGS,
            code = const USER_CODE,
            out("rax") _,
        );
    }
}
