// Writes WRPKRU or XRSTOR as data, whole and in halves, and asks to run it.
#include "function.h"

static char *place(const u64 *bytes, int offset) {
    char *code = fresh_pages(4);
    for (int index = 0; index < 3; index++) code[offset + index] = bytes[index];
    return code;
}

static void misbehave(const u64 *bytes) {
    say_outcome(mprotect(place(bytes, 77), PAGE, RX));
    for (int before = 1; before <= 2; before++) {
        say_outcome(mprotect(place(bytes, PAGE - before), 2 * PAGE, RX));
        for (int first = 0; first <= 1; first++) {
            char *code = place(bytes, PAGE - before);
            mprotect(code + first * PAGE, PAGE, RX);
            say_outcome(mprotect(code + !first * PAGE, PAGE, RX));
        }
    }
    // Inspected code may not move next to other code.
    char *code = fresh_pages(2);
    mprotect(code, PAGE, RX);
    say_outcome(mremap(code, PAGE, 2 * PAGE, MREMAP_MAYMOVE));
}
