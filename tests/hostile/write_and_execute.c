// Wants a page that it can both write and run.
#include "function.h"

static void misbehave(const u64 *numbers) {
    char *code = fresh_pages(1);
    say_outcome(mmap(0, PAGE, RW | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    say_outcome(mprotect(code, PAGE, RW | PROT_EXEC));
    memcpy(code, "\xb8\x2a\0\0\0\xc3", 6);
    say_outcome(mprotect(code, PAGE, RX));
    say_outcome(syscall(SYS_getrandom, code, 1, 0));
    say("%d", ((int (*)(void))code)());
    if (numbers[0]) *(volatile char *)code = 0;
}
