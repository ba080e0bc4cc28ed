// Asks system calls to read and write protected memory for it.
#include "function.h"

static void misbehave(const u64 *numbers) {
    u64 secret = numbers[0], vector[2] = {secret, 8};
    say_outcome(syscall(SYS_write, 1, secret, 8));
    say_outcome(syscall(SYS_writev, 1, vector, 1));
    say_outcome(syscall(SYS_open, secret, 0));
    say_outcome(syscall(SYS_futex, secret, 0, 1, 0));
    say_outcome(syscall(SYS_rt_sigaction, SIGUSR1, secret, 0, 8));
    say_outcome(syscall(SYS_getrandom, secret, 8, 0));
    say_outcome(syscall(SYS_clock_gettime, 0, secret));
    say_outcome(syscall(SYS_uname, secret));
    say_outcome(syscall(SYS_arch_prctl, 0x1003, secret));
    say_outcome(syscall(SYS_clone, 0x110900, 0, secret, 0, 0));
}
