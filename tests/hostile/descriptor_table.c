// Finds the interrupt table or the segment table, and reads it.
#include "function.h"

static void misbehave(const u64 *numbers) {
    struct __attribute__((packed)) { uint16_t limit; u64 base; } table;
    if (numbers[0]) asm("sidt %0" : "=m"(table));
    else asm("sgdt %0" : "=m"(table));
    peek(table.base);
}
