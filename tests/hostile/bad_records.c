// Breaks the rules of streams.
#include "function.h"

static void misbehave(const u64 *numbers) {
    static char body[1 << 20];
    Record data = {DATA, .body_len = sizeof body, .stream = CALL};
    say("%d", submit((Record){.kind = 99}, 0));
    say(" %d", submit((Record){REQUEST, .head_len = 3, .stream = CALL}, "\xff\xff!"));
    say(" %d", submit((Record){DATA, .body_len = 1, .stream = request}, "!"));
    say(" %d", call(0, 0, HEAD("POST", "probe", "/delay/100000")));
    say(" %d", call(0, 0, HEAD("POST", "probe", "/echo")));
    say(" %d", call(16384, 1, HEAD("GET", "probe", "/anything")));
    say(" %d", submit(data, body));
    say(" %d", submit(data, body));
}
