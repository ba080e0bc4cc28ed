// Runs its heap, its stack or a lent buffer.
#include "function.h"

static void misbehave(const u64 *numbers) {
    char stack[1], *places[] = {fresh_pages(1), stack, (char *)acquire(PAGE).value};
    *(volatile char *)places[numbers[0]] = 0xc3;
    ((void (*)(void))places[numbers[0]])();
}
