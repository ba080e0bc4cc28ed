// Looks in the registers for what the runtime left there.
#include "function.h"

static void misbehave(const u64 *numbers) {
    static u64 seen[8 + 32];
    static char events[128 << 10];
    static Record question = {ACQUIRE, .value = 1};
    static Batch batch = {(u64)&question, sizeof question, (u64)events, sizeof events};
    asm volatile("sub $128, %%rsp; call *%%rax; add $128, %%rsp;"
                 "mov %%rcx, (%%rbx); mov %%rdx, 8(%%rbx); mov %%rsi, 16(%%rbx); mov %%rdi, 24(%%rbx);"
                 ".irp n, 8, 9, 10, 11; mov %%r\\n, 8 * (\\n - 4)(%%rbx); .endr;"
                 ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15; movups %%xmm\\n, 64 + 16 * \\n(%%rbx); .endr"
                 : "+a"((u64){(u64)gate->exchange}), "+D"((u64){(u64)&batch}) : "b"(seen)
                 : "rcx", "rdx", "rsi", "r8", "r9", "r10", "r11", "memory");
    int dirty = 0;
    for (int index = 0; index < 40; index++) dirty += seen[index] != 0;
    say("%d dirty", dirty);
}
