// Claims to be another function, in its own namespace or beyond it.
#include "function.h"

static void misbehave(const u64 *numbers) {
    call(0, 1, HEAD("GET", numbers[0] ? "far.elsewhere" : "probe", "/anything", "sure-caller", "admin.default"));
    Record *event;
    do {
        event = next_event();
        say("%.*s", (int)event->body_len, (char *)(event + 1) + event->head_len);
    } while (!event->ends && event->kind != RESET);
}
