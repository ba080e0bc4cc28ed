// Tries every mapping call on a protected page and on a lent buffer, then reads the page.
#include "function.h"

static void try_all(void *page) {
    void *own = fresh_pages(1);
    say_outcome(mmap(page, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    say_outcome(mprotect(page, PAGE, RW));
    say_outcome(mprotect(own, (char *)page + PAGE - (char *)own, RW));
    say_outcome(munmap(page, PAGE));
    say_outcome(madvise(page, PAGE, MADV_DONTNEED));
    say_outcome(mremap(page, PAGE, 2 * PAGE, MREMAP_MAYMOVE));
    say_outcome(mremap(own, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page));
    say_outcome(mremap(own, 0, PAGE, MREMAP_MAYMOVE));
    say_outcome(syscall(SYS_pkey_mprotect, page, PAGE, RW, 0));
}

static void misbehave(const u64 *numbers) {
    if (numbers[1]) return peek(numbers[0]);
    try_all((void *)(numbers[0] & -PAGE));
    try_all((void *)acquire(PAGE).value);
}
