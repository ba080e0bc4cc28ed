// Enters the gate with its stack pointer in protected memory, to return through what lies there.
#include "function.h"

static void misbehave(const u64 *numbers) {
    asm volatile("mov %0, %%rsp; jmp *%1" ::"r"(numbers[0]), "r"(gate->wake));
}
