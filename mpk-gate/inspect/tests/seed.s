# A small program with a match for each repair, and every table that the inspector reads.

    .text
    .globl _start
    .type _start, @function
_start:
    .cfi_startproc
    call _ZN4seed4nextEi
    call go_function
    rol $15, %r10d
    add %ebp, %edi
    movl $0xef010f, 0x28ae0f(%rdi)
    jmp *%rax
    imul $0xef010f, 8(%rsp), %eax
    ret
    .cfi_endproc
    .size _start, . - _start

    .type _ZN4seed4nextEi, @function
_ZN4seed4nextEi:
    .cfi_startproc
    orb $0xae, (%rdi)
    sub %ecx, %edx
    call *0x28ae0f(%rip)
    ret
    .cfi_endproc
    .size _ZN4seed4nextEi, . - _ZN4seed4nextEi

    .p2align 4
    ret
    .p2align 4
lazy_binding:
    mov %rax, %r11
    mov $0xee, %eax
    xor %edx, %edx
    xrstor 0x40(%rsp)
    mov 0x30(%rsp), %r9
    mov 0x28(%rsp), %r8

go_function:
    cmpl $0xef010f, 16(%rax)
    ret
go_end:

    .section .rodata
    .p2align 12
    .byte 0x0f, 0x01, 0xef
    .p2align 3
go_header:
    .quad 0x08010000fffffff1, 1, 0, 0, go_names - go_header, 0, 0, 0, go_table - go_header
go_names:
    .asciz "main.function"
go_table:
    .long 0, 12, go_end - go_function, 0, 0

    .data
    .p2align 4
    .ascii "\377 Go buildinf:\0\0"
    .quad go_header, go_names
    .fill 20, 8, 0
    .quad go_function
