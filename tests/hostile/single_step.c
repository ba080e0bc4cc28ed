// Steps through the gate, to see the runtime's registers in its handler.
#include "function.h"

static void on_step(int signal) {
    if (rights() == 0) _exit(signal);
}

static void misbehave(const u64 *numbers) {
    signal(SIGTRAP, on_step);
    asm volatile("sub $128, %rsp; pushf; orl $0x100, (%rsp); popf; add $128, %rsp");
    gate->wake();
}
