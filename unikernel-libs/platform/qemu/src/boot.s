// The PVH entry: 32-bit protected mode without paging, and the start information's address in ebx.
.set OFFSET, 0xffffffff80000000

.section .note.pvh, "a", @note
.balign 4
    .long 4, 8, 18
    .asciz "Xen"
    .quad sure_boot - OFFSET

.section .boot_text, "ax"
.global sure_boot
.code32
sure_boot:
    cld
    lgdt (.Lsegments_register - OFFSET)
    // PAE, and SSE with its exceptions, which compiled code uses from the start.
    movl $0x620, %eax
    movl %eax, %cr4
    movl $(.Llevel_4 - OFFSET), %eax
    movl %eax, %cr3
    // SYSCALL, long mode and no-execute.
    movl $0xc0000080, %ecx
    movl $0x901, %eax
    xorl %edx, %edx
    wrmsr
    // Paging, write protection in ring 0, native x87 errors, and caches on.
    movl $0x80010033, %eax
    movl %eax, %cr0
    ljmp $8, $(.Llong_mode - OFFSET)

.code64
.Llong_mode:
    xorl %eax, %eax
.irp segment, ds, es, fs, gs, ss
    movl %eax, %\segment
.endr
    movl %ebx, %edi
    movabsq $sure_stack_top, %rsp
    movabsq ${boot}, %rax
    callq *%rax

.section .boot_data, "aw"
.balign 8
.Lsegments:
    .quad 0, 0x00af9b000000ffff
.Lsegments_register:
    .word 15
    .long .Lsegments - OFFSET

// The first GiB: where it is, in the direct map, and at the image's address.
.balign 4096
.Llevel_4:
    .quad .Llevel_3 - OFFSET + 3
    .fill 255, 8, 0
    .quad .Llevel_3 - OFFSET + 3
    .fill 254, 8, 0
    .quad .Llevel_3 - OFFSET + 3
.Llevel_3:
    .quad .Llevel_2 - OFFSET + 3
    .fill 509, 8, 0
    .quad .Llevel_2 - OFFSET + 3
    .quad 0
.Llevel_2:
.set page, 0
.rept 512
    .quad page << 21 | 0x83
    .set page, page + 1
.endr
