// Runs an instruction that would lift the keys, stop the timer or reach a device.
#include "function.h"

static void misbehave(const u64 *numbers) {
    static const struct __attribute__((packed)) { uint32_t offset; uint16_t segment; } compatibility = {0x401000, 0x1b};
    switch (numbers[0]) {
    case 0: asm volatile("mov %cr4, %rax"); break;
    case 1: asm volatile("mov %cr3, %rax"); break;
    case 2: asm volatile("cli"); break;
    case 3: asm volatile("hlt"); break;
    case 4: asm volatile("out %al, $0xf4"); break;
    case 5: asm volatile("rdmsr" ::"c"(0xc0000082) : "rax", "rdx"); break;
    case 6: asm volatile("int $32"); break;
    case 7: asm volatile("ljmp *%0" ::"m"(compatibility)); break;
    case 8: asm volatile("jmp *%0" ::"r"(1ULL << 55)); break;
    }
}
