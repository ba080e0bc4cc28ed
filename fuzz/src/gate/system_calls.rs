//! System calls for the function to make: sensible ones, with some arguments replaced by odd values.

use crate::memory::{CheckedMemory, VIEWS};
use crate::script::Script;
use sure_platform::{Context, Memory, PAGE, Trap, USER_END};
use syscalls::x86_64::Sysno::{self, *};

pub const PROTECTED: u64 = 0xffff_ffff_8010_0000;
pub const HANDLER: u64 = 0x40_0040;
/// Within the first thread's stack: where a call's structure is put, and room for results.
const IN: u64 = USER_END - (1 << 20);
const OUT: u64 = IN + PAGE;
const SPARE: u64 = 0x1000_0000;
const USR1: u64 = 10;
const SEGV: u64 = 11;
const ALRM: u64 = 14;
const REALTIME_SIGNAL: u64 = 40;
const NEW_THREAD: u64 = 0x0131_0f00;

/// A call, its arguments, and the words at [`IN`].
const CALLS: &[(Sysno, &[u64], &[u64])] = &[
    (clone, &[NEW_THREAD, OUT + (64 << 10), OUT, OUT + 8], &[]),
    (clone, &[NEW_THREAD, OUT + (128 << 10), OUT, IN], &[]),
    (futex, &[IN, 0, 0, IN], &[0, 50_000]),
    (futex, &[IN, 9, 0, IN, 0, 1], &[0, 50_000]),
    (futex, &[IN, 1, 1], &[]),
    (futex, &[IN, 4, 0, 1, OUT, 0], &[0]),
    (sched_yield, &[], &[]),
    (arch_prctl, &[0x1002, OUT], &[]),
    (set_tid_address, &[IN], &[]),
    (nanosleep, &[IN, OUT], &[0, 50_000]),
    (clock_nanosleep, &[0, 1, IN, OUT], &[0, 50_000]),
    (clock_gettime, &[1, OUT], &[]),
    (rt_sigaction, &[USR1, IN, OUT], &[HANDLER, 0x1800_0000, 0, 0]),
    (rt_sigaction, &[SEGV, IN, OUT], &[HANDLER, 0x4000_0000, 0, 0]),
    (rt_sigaction, &[ALRM, IN, OUT], &[HANDLER, 0, 0, 1 << (USR1 - 1)]),
    (rt_sigaction, &[ALRM, IN, OUT], &[1, 0, 0, 0]),
    (rt_sigaction, &[REALTIME_SIGNAL, IN, OUT], &[HANDLER, 0x8000_0000, 0, 0]),
    (rt_sigprocmask, &[0, IN, OUT], &[u64::MAX]),
    (rt_sigprocmask, &[1, IN, OUT], &[1 << (USR1 - 1)]),
    (rt_sigpending, &[OUT], &[]),
    (rt_sigtimedwait, &[IN + 16, OUT, IN], &[0, 50_000, u64::MAX]),
    (sigaltstack, &[IN, OUT], &[OUT, 0, 8192]),
    (setitimer, &[0, IN, OUT], &[0, 100, 0, 90_000]),
    (timer_create, &[1, IN, OUT], &[7, REALTIME_SIGNAL, 0]),
    (timer_settime, &[1, 0, IN, OUT], &[0, 1, 0, 9_000_000]),
    (timer_delete, &[1], &[]),
    (brk, &[0x50_0000], &[]),
    (mmap, &[SPARE, 4 * PAGE, 3, 0x32], &[]),
    (mprotect, &[SPARE, PAGE, 5], &[]),
    (mremap, &[SPARE, 4 * PAGE, PAGE, 1], &[]),
    (madvise, &[SPARE, PAGE, 4], &[]),
    (munmap, &[SPARE, PAGE], &[]),
    (write, &[1, OUT, 100], &[]),
    (writev, &[2, IN, 2], &[OUT, 20_000, OUT, 20_000]),
    (open, &[IN], &[u64::from_le_bytes(*b"/dev/ura"), u64::from_le_bytes(*b"ndom\0\0\0\0")]),
    (readv, &[3, IN, 2], &[OUT, 0, OUT, 100]),
    (fcntl, &[1, 0, 1023], &[]),
    (dup2, &[1, 5], &[]),
    (close, &[3], &[]),
    (newfstatat, &[1, IN, OUT], &[0]),
    (poll, &[IN, 2, 1], &[1 << 32 | 1, u32::MAX as u64]),
    (prlimit64, &[0, 3, 0, OUT], &[]),
    (uname, &[OUT], &[]),
];

/// These often end the function or stop a thread for good, so they come seldom.
const DRASTIC_CALLS: &[(Sysno, &[u64], &[u64])] = &[
    (kill, &[1, USR1], &[]),
    (tgkill, &[1, 2, USR1], &[]),
    (rt_sigqueueinfo, &[1, REALTIME_SIGNAL, IN], &[REALTIME_SIGNAL, u32::MAX as u64, 0, 7]),
    (rt_sigreturn, &[], &[]),
    (rt_sigsuspend, &[IN], &[0]),
    (futex, &[IN, 0, 0], &[0]),
    (exit, &[], &[]),
];

/// One that the function can neither read nor write.
pub fn bad_address(script: &mut Script) -> u64 {
    script.pick(&[0, 8, USER_END, 1 << 47, 1 << 63, PROTECTED, VIEWS - PAGE, u64::MAX - 7, u64::MAX])
}

pub fn odd_word(script: &mut Script) -> u64 {
    let edges = [0, 0, IN, OUT, SPARE, HANDLER, USER_END, VIEWS, 1_000_000_000, 1 << 31, 1 << 32, 1 << 63];
    match script.below(4) {
        0 => script.below(256) as u64,
        1 => bad_address(script),
        _ => script.pick(&edges).wrapping_add_signed(script.pick(&[0, 0, 1, -1, -8, 4096, -4096])),
    }
}

pub fn make(script: &mut Script, context: &mut Context, memory: &mut CheckedMemory) -> Trap {
    let calls = if script.one_in(12) { DRASTIC_CALLS } else { CALLS };
    let (call, arguments, structure) = script.pick(calls);
    let mut words = [0; 10];
    words[..arguments.len()].copy_from_slice(arguments);
    words[6..][..structure.len()].copy_from_slice(structure);
    for _ in 0..script.pick(&[0, 0, 1, 2, 4]) {
        words[script.below(10)] = odd_word(script);
    }
    // An earlier call may have unmapped the place, which makes the pointer one more bad argument.
    let _unmapped = memory.write_words(IN, &words[6..]);
    [context.rdi, context.rsi, context.rdx, context.r10, context.r8, context.r9] =
        *words.first_chunk().unwrap();
    context.rax =
        if script.one_in(32) { (script.below(2) << 8 | script.below(256)) as u64 } else { call.id() as u64 };
    if script.one_in(64) {
        context.rsp = odd_word(script);
    }
    Trap::SystemCall
}

pub fn end_process(context: &mut Context) -> Trap {
    (context.rax, context.rdi) = (exit_group.id() as u64, 0);
    Trap::SystemCall
}
