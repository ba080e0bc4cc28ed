//! What compiled code expects of a C library. Under TCG, moving words is ten times as fast as `rep movsb`.
#![allow(unsafe_code)]

core::arch::global_asm!(include_str!("intrinsics.s"));
