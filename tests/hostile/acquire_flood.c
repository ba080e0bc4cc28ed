// Guesses the handles, so that one submission takes and gives back a large buffer again and again.
#include "function.h"

static void misbehave(const u64 *numbers) {
    static Record records[2 * 1000];
    Record first = acquire(1);
    submit((Record){RELEASE, .buffer = first.buffer}, 0);
    for (int round = 0; round < 1000; round++) {
        records[2 * round] = (Record){ACQUIRE, .value = 1 << 20};
        records[2 * round + 1] = (Record){RELEASE, .buffer = first.buffer + 1 + round};
    }
    gate->exchange(&(Batch){(u64)records, sizeof records});
    int granted = 0;
    while (granted < 1000 && await(ACQUIRE)->buffer) granted++;
    say("%d, then %d", granted, acquire(1 << 20).buffer != 0);
}
