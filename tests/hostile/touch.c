// Reads or writes an address.
#include "function.h"

static void misbehave(const u64 *numbers) {
    if (numbers[1]) *(volatile char *)numbers[0] = 0;
    peek(numbers[0]);
}
