// Asks the gate to read and write protected memory for it.
#include "function.h"

static void misbehave(const u64 *numbers) {
    static char room[128 << 10];
    u64 secret = numbers[0], lent = acquire(sizeof room).value;
    void *read_only = mmap(0, sizeof room, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Record question = {ACQUIRE, .value = 1};
    Batch batches[] = {
        {secret, sizeof question},
        {(u64)room, -(u64)room + secret},
        {lent, sizeof question},
        {(u64)&question, sizeof question, secret, sizeof room},
        {(u64)&question, sizeof question, lent, sizeof room},
        {(u64)&question, sizeof question, (u64)read_only, sizeof room},
        {(u64)&question, sizeof question, (u64)room | 1ULL << 55, sizeof room},
    };
    say("%lu %lu", gate->exchange((Batch *)secret), gate->exchange((Batch *)lent));
    for (size_t index = 0; index < sizeof batches / sizeof *batches; index++) say(" %lu", gate->exchange(&batches[index]));
}
