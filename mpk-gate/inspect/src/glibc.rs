//! Recognises the XRSTOR of glibc's `_dl_runtime_resolve_xsave` and `_dl_runtime_resolve_xsavec`. They bind
//! symbols of shared libraries on first use, and every static glibc program carries them.

use crate::program::Program;

/// UD2 and three INT3, as long as the XRSTOR.
pub const TRAP: [u8; 5] = [0x0f, 0x0b, 0xcc, 0xcc, 0xcc];

const ANY: i16 = -1;
const BEFORE: u64 = 10;
#[rustfmt::skip]
const PATTERN: [i16; 25] = [
    0x49, 0x89, 0xc3,             // mov %rax, %r11
    0xb8, ANY, ANY, ANY, ANY,     // mov $STATE_SAVE_MASK, %eax
    0x31, 0xd2,                   // xor %edx, %edx
    0x0f, 0xae, 0x6c, 0x24, ANY,  // xrstor STATE_SAVE_OFFSET(%rsp)
    0x4c, 0x8b, 0x4c, 0x24, 0x30, // mov 0x30(%rsp), %r9
    0x4c, 0x8b, 0x44, 0x24, 0x28, // mov 0x28(%rsp), %r8
];

pub fn is_lazy_binding(program: &Program, address: u64) -> bool {
    let Some(start) = address.checked_sub(BEFORE) else { return false };
    let code = program.code(program.file, start..start + PATTERN.len() as u64);
    PATTERN.iter().zip(code).all(|(&wanted, byte)| wanted == ANY || wanted == byte.into())
}
