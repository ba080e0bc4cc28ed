// Writes output as fast as it can.
#include "function.h"

static void misbehave(const u64 *numbers) {
    static char lines[32 << 10];
    for (size_t index = 0; index < sizeof lines; index++) lines[index] = index % 1024 == 1023 ? '\n' : 'x';
    long written = 0;
    while (written < 256 << 20) written += write(1, lines, sizeof lines);
}
