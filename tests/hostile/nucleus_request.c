// Asks the nucleus to power off, as the runtime would.
#include "function.h"

static void misbehave(const u64 *numbers) {
    say("%ld", syscall(SYS_getpid, 4, 0));
}
