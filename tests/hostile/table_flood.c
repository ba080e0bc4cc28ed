// Moves one page to ever new places, each of which needs a page table, and then asks for a buffer.
#include "function.h"

static void misbehave(const u64 *numbers) {
    enum { STRIDE = 4 << 20 };
    char *page = fresh_pages(1), *moved;
    *page = 1;
    say_outcome(0);
    while ((moved = mremap(page, PAGE, STRIDE, MREMAP_MAYMOVE)) != MAP_FAILED) {
        mmap(page, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        mprotect(moved + PAGE, STRIDE - PAGE, PROT_NONE);
        page = moved;
    }
    say_outcome(moved);
    say("%d", acquire(1).buffer != 0);
}
