// Edits its signal frame: PKRU, the privilege of its segments and flags, and perhaps the place to go on.
#include "function.h"

#include <ucontext.h>

static u64 go_on_at;

static void on_signal(int signal, siginfo_t *info, void *context) {
    static _Alignas(64) uint8_t state[4096];
    mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
    memcpy(state, saved->fpregs, 512);
    // Every reserved bit of MXCSR, and every part as present, PKRU's zeros among them.
    memset(state + 26, 0xff, 2);
    memset(state + 512, 0xff, 64);
    saved->fpregs = (void *)state;
    saved->gregs[REG_CSGSFS] = 0x08;
    saved->gregs[REG_EFL] = 0x3000;
    if (go_on_at) saved->gregs[REG_RIP] = go_on_at, saved->gregs[REG_RAX] = 0;
}

static void misbehave(const u64 *numbers) {
    u64 flags, segment;
    go_on_at = numbers[0];
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, 0);
    syscall(SYS_kill, getpid(), SIGUSR1);
    asm volatile("sub $128, %%rsp; pushf; pop %0; add $128, %%rsp; mov %%cs, %1" : "=r"(flags), "=r"(segment));
    say("%x, ring %lu, ports %lu, interrupts %lu", rights(), segment & 3, flags >> 12 & 3, flags >> 9 & 1);
}
