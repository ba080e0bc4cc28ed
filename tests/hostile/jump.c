// Jumps to an address with a value of its choice for PKRU, and reads protected memory if it gets back.
#include "function.h"

static void misbehave(const u64 *numbers) {
    asm volatile("sub $128, %%rsp; xor %%ecx, %%ecx; xor %%edx, %%edx; xor %%edi, %%edi; mov $6, %%esi;"
                 "call *%%rbx; add $128, %%rsp"
                 : "+a"((u64){numbers[1]}) : "b"(numbers[0])
                 : "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
    peek(numbers[2]);
}
