// Sends a neighbour more body than its memory holds, in calls that it will not read for a while.
#include "function.h"

static void misbehave(const u64 *numbers) {
    enum { CALLS = 400 };
    static char body[1 << 20];
    for (int number = 0; number < CALLS; number++) call(number, 0, HEAD("POST", "probe", "/delay/100000"));
    int refused = 0;
    for (int number = 0; number < CALLS; number++) {
        submit((Record){DATA, .body_len = sizeof body, .stream = CALL | number}, body);
        // The answer to this call shows that the neighbour has taken the body, if it still lives.
        call(CALLS, 1, HEAD("GET", "probe", "/status/200"));
        for (Record *event; (event = next_event())->stream != (CALL | CALLS);) refused += event->kind == RESET;
    }
    say("%s", refused > 0 ? "refused" : "all taken");
}
