// One thread is preempted with the x87 stack full, and another then returns from the gate. A real CPU
// would give that one NaN for any long double. TCG would not, so this looks at which registers are in use.
#include "function.h"

#include <pthread.h>

static volatile int is_full;

static void *fill_and_spin(void *unused) {
    asm volatile(".rept 8; fld1; .endr; movl $1, %0; 1: jmp 1b" : "=m"(is_full));
    return 0;
}

static void misbehave(const u64 *numbers) {
    pthread_t thread;
    static _Alignas(16) uint8_t state[512];
    pthread_create(&thread, 0, fill_and_spin, 0);
    int in_use = 0;
    for (int round = 0; round < 3; round += is_full) {
        static u64 events[32 << 10];
        Batch batch = {.events = (u64)events, .events_capacity = sizeof events};
        gate->exchange(&batch);
        batch.wait_until = batch.now + 10000000;
        gate->exchange(&batch);
        asm volatile("fxsave %0" : "=m"(state));
        in_use |= state[4];
    }
    say("%d in use", __builtin_popcount(in_use));
}
