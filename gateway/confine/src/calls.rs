//! The system calls that are left: none that makes a socket, reaches another process, or changes a file by
//! its name. QEMU's own filter, which it adds later, is a list of what is forbidden and allows all those.

use crate::Result;
use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    TargetArch,
};
use std::collections::BTreeMap;

#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    // Descriptors that it has.
    SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_lseek,
    SYS_close, SYS_close_range, SYS_dup, SYS_dup2, SYS_dup3, SYS_ftruncate, SYS_fstat, SYS_fstatfs,
    SYS_getdents64, SYS_recvmsg, SYS_recvfrom, SYS_sendmsg, SYS_getsockname, SYS_getpeername, SYS_getsockopt,
    SYS_setsockopt, SYS_shutdown,
    // Paths, which the view governs.
    SYS_open, SYS_openat, SYS_stat, SYS_lstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_access,
    SYS_faccessat, SYS_faccessat2, SYS_readlink, SYS_readlinkat, SYS_getcwd, SYS_chdir, SYS_fchdir,
    // Memory.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_memfd_create, SYS_membarrier,
    // Waiting and time.
    SYS_futex, SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_wait,
    SYS_epoll_pwait, SYS_eventfd2, SYS_pipe, SYS_pipe2, SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime,
    SYS_clock_getres, SYS_gettimeofday, SYS_time, SYS_sched_yield, SYS_restart_syscall,
    // Its own signals.
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigtimedwait,
    SYS_rt_sigsuspend, SYS_sigaltstack, SYS_signalfd4,
    // Threads, and what a wrapper script needs. QEMU's filter then forbids new processes and programs.
    SYS_vfork, SYS_execve, SYS_wait4, SYS_exit, SYS_exit_group, SYS_arch_prctl, SYS_rseq,
    SYS_set_robust_list, SYS_set_tid_address, SYS_seccomp,
    // Facts about itself and the machine.
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgrp, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid,
    SYS_getrusage, SYS_getrandom, SYS_sched_getaffinity, SYS_sysinfo, SYS_uname,
];

const F_SETOWN_EX: u64 = 15;
/// The byte of an `ioctl` request that names its driver, and KVM's value.
const IOCTL_TYPE: u64 = 0xff00;
const KVM_IOCTLS: u64 = 0xae00;

pub fn restrict() -> Result<()> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let is = |argument, test, value| SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value);
    let only_if = |argument, test, value| SeccompRule::new(vec![is(argument, test, value)?]);
    let me = std::process::id().into();

    let mut rules: BTreeMap<_, _> = ALLOWED.iter().map(|call| (*call, Vec::new())).collect();
    rules.extend([
        (SYS_kill, vec![only_if(0, Eq, me)?]),
        (SYS_tgkill, vec![only_if(0, Eq, me)?]),
        (SYS_prlimit64, vec![only_if(0, Eq, 0)?]),
        // A new user namespace would bring capabilities back.
        (SYS_clone, vec![only_if(0, MaskedEq(CLONE_NEWUSER as u64), 0)?]),
        // It must not outlive the node.
        (SYS_prctl, vec![only_if(0, Ne, PR_SET_PDEATHSIG as u64)?]),
        // A descriptor's owner is sent signals.
        (SYS_fcntl, vec![SeccompRule::new(vec![is(1, Ne, F_SETOWN as u64)?, is(1, Ne, F_SETOWN_EX)?])?]),
        (SYS_ioctl, vec![only_if(1, MaskedEq(IOCTL_TYPE), KVM_IOCTLS)?, only_if(1, Eq, FIONBIO)?]),
    ]);
    // Libraries take ENOSYS for an old kernel, and fall back: from clone3 to clone, from io_uring to poll.
    let refusal = SeccompAction::Errno(ENOSYS as u32);
    let filter = SeccompFilter::new(rules, refusal, SeccompAction::Allow, TargetArch::x86_64)?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}
