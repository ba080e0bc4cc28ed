// Starts threads until it is refused.
#include "function.h"

#include <pthread.h>

static void *rest(void *unused) {
    while (pause()) continue;
    return 0;
}

static void misbehave(const u64 *numbers) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 8 * PAGE);
    int started = 0, error = 0;
    while (started < 2000 && !(error = pthread_create(&thread, &small, rest, 0))) started++;
    say("%d %s", started, strerrorname_np(error));
}
