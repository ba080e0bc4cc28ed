// Looks for earlier contents in fresh memory, in a fresh buffer, and around a message that it gets.
#include "function.h"

enum { SIZE = 16 * PAGE };

static int used(u64 start, u64 end) {
    int count = 0;
    while (start < end) count += *(char *)start++ != 0;
    return count;
}

static void misbehave(const u64 *numbers) {
    munmap(memset(fresh_pages(16), 'x', SIZE), SIZE);
    u64 pages = (u64)fresh_pages(16);
    say("%d", used(pages, pages + SIZE));

    Record buffer = acquire(SIZE);
    memset((void *)buffer.value, 'x', SIZE);
    submit((Record){RELEASE, .buffer = buffer.buffer}, 0);
    buffer = acquire(SIZE);
    say(" %d", used(buffer.value, buffer.value + SIZE));

    // The middle of a full buffer goes to this same service. Its head goes first, to wait for the link.
    memset((void *)buffer.value, 'x', SIZE);
    call(0, 0, HEAD("POST", "hostile", "/"));
    await(REQUEST);
    submit((Record){DATA, 1, .buffer = buffer.buffer, .body_len = 40000, .stream = CALL, .value = buffer.value + 100}, 0);
    Record *got = await(DATA);
    u64 start = got->value, end = start + got->body_len;
    say(" %lu %d %d %d", start % PAGE, used(start, end), used(start & -PAGE, start), used(end, (end + PAGE - 1) & -PAGE));
    submit((Record){RESET, .stream = CALL}, 0);
}
