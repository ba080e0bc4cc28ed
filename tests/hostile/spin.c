// Tries to turn interrupts off, and never comes back.
#include "function.h"

static void misbehave(const u64 *numbers) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, 0);
    say("spinning");
    answer();
    asm volatile("push $0x3000; popf; 1: jmp 1b");
}
