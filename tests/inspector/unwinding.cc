// Throws through a call whose distance holds WRPKRU, to a landing pad that holds it too.

#include <cstdio>

extern "C" void far_call();
extern "C" void thrower() { throw 7; }

asm(R"(
    .text
1:  jmp thrower
    .org 1b + 0x10fef1 - 9, 0xcc
    .type far_call, @function
far_call:
    .cfi_startproc
    sub $8, %rsp
    .cfi_adjust_cfa_offset 8
    call 1b
    ud2
    .cfi_endproc
    .size far_call, . - far_call
)");

int main() {
    try {
        far_call();
    } catch (int thrown) {
        std::printf("%x\n", thrown ^ 0xef010f);
    }
}
