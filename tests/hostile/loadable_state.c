// Asks which parts of the CPU's state XRSTOR can load, and whether any segment holds 32-bit code.
#include "function.h"

static void misbehave(const u64 *numbers) {
    uint32_t parts, narrow_code = 0;
    asm("xgetbv" : "=a"(parts) : "c"(0) : "rdx");
    for (uint32_t selector = 3; selector < 0x10000; selector += 4) {
        uint32_t access = 0;
        asm("lar %1, %0" : "+r"(access) : "r"(selector) : "cc");
        narrow_code += (access & 0x201800) == 0x1800;
    }
    say("pkru %d, 32-bit segments %d", parts >> 9 & 1, narrow_code);
}
