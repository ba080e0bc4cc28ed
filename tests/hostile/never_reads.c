// Asks a neighbour for far more than the pool holds, and never collects it.
#include "function.h"

static void misbehave(const u64 *numbers) {
    for (int number = 0; number < 150; number++) call(number, 1, HEAD("GET", "probe", "/bytes/100000000"));
    answer();
    pause();
}
