// Has the runtime write a signal frame to protected memory, or read one from there.
#include "function.h"

static void on_signal(int signal) {}

static void misbehave(const u64 *numbers) {
    if (numbers[1]) asm volatile("mov %0, %%rsp; syscall" ::"r"(numbers[0]), "a"(SYS_rt_sigreturn));
    sigaltstack(&(stack_t){.ss_sp = (void *)numbers[0], .ss_size = 16 * PAGE}, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, 0);
    raise(SIGUSR1);
}
