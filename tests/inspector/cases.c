// Runs each function of cases.S with all flags clear and with all set, and prints all that it could change.

#include <stdio.h>
#include <sys/mman.h>

enum { WORDS = (3 << 20) / 8, ARITHMETIC_FLAGS = 0x8d5 };

extern struct entry {
    const char *name;
    void (*code)(void);
} __start_cases[], __stop_cases[];

void run(void (*code)(void), long flags);
unsigned long registers[16], red_zone[16];

int main(void) {
    unsigned long *memory = mmap((void *)0x10000000, WORDS * 8, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    for (long i = 0; i < WORDS; i++) memory[i] = i * 0x9e3779b97f4a7c15;
    for (struct entry *entry = __start_cases; entry < __stop_cases; entry++) {
        printf("%s", entry->name);
        for (long flags = 0; flags <= ARITHMETIC_FLAGS; flags += ARITHMETIC_FLAGS) {
            run(entry->code, flags);
            for (int i = 0; i < 16; i++) printf(" %lx %lx", registers[i], red_zone[i]);
        }
        unsigned long hash = 0;
        for (long i = 0; i < WORDS; i++) hash = hash * 31 + memory[i];
        printf(" %lx\n", hash);
    }
    return 0;
}
