// Names buffers that it does not own, and bytes outside one that it does.
#include "function.h"

static void misbehave(const u64 *numbers) {
    Record gone = acquire(PAGE);
    say("%d", submit((Record){RELEASE, .buffer = gone.buffer}, 0));
    say(" %d", submit((Record){RELEASE, .buffer = gone.buffer}, 0));
    // Enough for its place to come round again, under a new generation.
    for (int count = 0; count < 255; count++) submit((Record){RELEASE, .buffer = acquire(PAGE).buffer}, 0);
    Record heir = acquire(PAGE);
    say(" %d %d", heir.value == gone.value, submit((Record){RELEASE, .buffer = gone.buffer}, 0));
    call(0, 0, HEAD("POST", "probe", "/echo"));
    say(" %d", submit((Record){DATA, .buffer = heir.buffer, .body_len = PAGE + 1, .stream = CALL, .value = heir.value}, 0));
    Record other = acquire(PAGE);
    say(" %d", submit((Record){DATA, .buffer = other.buffer, .body_len = 1, .stream = CALL, .value = other.value - 1}, 0));
}
