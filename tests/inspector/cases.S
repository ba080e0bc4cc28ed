// One function for each way in which a match can arise. Its name starts with the repair that it should get.
// Each runs between known registers, flags, red zone and memory, which cases.c prints afterwards.

#define MEMORY 0x10000000

.macro case name
    .pushsection .rodata
    name_\name: .asciz "\name"
    .section cases, "aw"
    .quad name_\name, \name
    .popsection
    .p2align 4
    .type \name, @function
\name:
    .cfi_startproc
    .set slot, 0
    .rept 16
    .set slot, slot + 8
    movq $slot, -slot(%rsp)
    .endr
.endm

.macro done name
    .set slot, 0
    .rept 16
    movq -8 - slot(%rsp), %xmm15
    movq %xmm15, red_zone + slot(%rip)
    .set slot, slot + 8
    .endr
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

.macro simple name, code:vararg
    case \name
    \code
    done \name
.endm

// Leaves in %r8 what `0x28ae0f(%rip)` means in the instruction that ends at the label. That is in `arena`.
.macro far_slot label
    lea \label(%rip), %r8
    lea 0x280000(%r8), %r8
    lea 0xae0f(%r8), %r8
.endm

    .text

// Direct branches come first, so that `arena` is near enough to the other cases.
// The distance -0x10fef1 is 0f 01 ef ff.
.macro far_branch name, branch, length, target_code:vararg
1:  \target_code
    .org 1b + 0x10fef1 - 0x200, 0xcc
    case \name
    .nops 1b + 0x10fef1 - \length - .
    {disp32} \branch 1b
\name\()_back:
.endm

    far_branch redirect_call, call, 5, jmp where_from
    lea redirect_call_back(%rip), %r8
    sub %r8, %rax
    mov $0, %r8d
    movq $0, -8(%rsp)
    done redirect_call

    far_branch redirect_jump, jmp, 5, jmp redirect_jump_back + 2
    inc %eax
    done redirect_jump

    far_branch redirect_conditional, jc, 6, jmp redirect_conditional_back + 2
    inc %eax
    done redirect_conditional

where_from:
    mov (%rsp), %rax
    ret

// Immediates
    simple move_mov32, mov $0xef010f, %eax

    case move_mov16
    mov $0xae0f, %r9w
    sub %ecx, %edx
    done move_mov16

    simple move_mov64, movabs $0x1128ae0f22ef010f, %r12
    simple move_mov_negative, mov $-0x10fef1, %rbx
    simple move_mov_whose_inverse_matches, movabs $0x0010fef000ef010f, %rdx
    simple move_adc, adc $0xef010f, %eax
    simple move_add, add $0x28ae0f, %rcx
    simple move_and, and $0x7f6cae0f, %r10d
    simple move_cmp, cmp $-0x10fef1, %rsi
    simple move_or, orl $0xef01, (%rdi)
    simple move_or16, orw $0xef01, (%rdi)
    simple move_sbb, sbbq $0xef010f, 8(%rdi)
    simple move_sub, lock subl $0xef010f, 4(%rdi)
    simple move_test, test $0xef010f, %edx
    simple move_xor, xor $0xef010f00, %ebp

    // CMP defines the flags that IMUL leaves open.
    case move_imul
    imul $0xef010f, 16(%rdi), %rax
    seto %bl
    cmp %rax, %rcx
    done move_imul

    simple move_store_to_red_zone, movq $0xef010f, -128(%rsp)

    case move_push
    push $0xef010f
    pop %rax
    done move_push

// Displacements and address bytes
    simple move_load, mov 0x28ae0f(%rdi), %eax
    simple move_high_byte, xchg 0x28ae0f(%rdi,%rcx,4), %ah

    case move_vector_store
    movq %rbx, %xmm0
    movups %xmm0, 0x28ae0f(%rdi)
    done move_vector_store

    simple move_both_fields, movl $0xef010f, 0x28ae0f(%rdi)
    simple move_lea, lea 0xef010f(%rax,%rcx,2), %eax
    simple move_absolute, mov 0x1028ae0f, %rdx
    simple reencode_sib, mov 0xef01(%rdi,%rcx), %rax

    case move_rip_relative
    far_slot 1f
    mov %rbx, (%r8)
    addq $5, 0x28ae0f(%rip)
1:  mov (%r8), %r8
    done move_rip_relative

// Across two instructions
    case reencode_addition
    rol $15, %r10d
    add %ebp, %edi
    done reencode_addition

    case move_first_of_two
    mov $0xae0f0000, %eax
    sub %ecx, %edx
    done move_first_of_two

    case move_second_of_two
    mov $0xae0f, %ax
    sub $0x12345, %eax
    done move_second_of_two

    // Both are too short for a jump, and a branch leads to the second.
    case move_short
    jmp 1f
    .p2align 4
    .fill 4, 1, 0xcc
2:  jmp 3f
    .p2align 4
1:  orb $0xae, (%rdi)
4:  sub %ecx, %edx
    dec %ecx
    jnz 4b
    jmp 2b
3:  done move_short

    // Only a table leads to the match, and then to the instruction after it.
    case move_in_switch
    lea table(%rip), %r8
    jmp *(%r8)
1:  mov $0xae0f0000, %eax
2:  sub %ecx, %eax
    dec %ecx
    jz 3f
    jmp *8(%r8)
3:  mov $0, %r8d
    done move_in_switch
    .pushsection .data
table: .quad 1b, 2b
    .popsection

// Indirect branches
    case redirect_indirect_call
    far_slot 1f
    lea where_from(%rip), %rax
    mov %rax, (%r8)
    call *0x28ae0f(%rip)
1:  lea 1b(%rip), %r8
    sub %r8, %rax
    mov $0, %r8d
    movq $0, -8(%rsp)
    done redirect_indirect_call

    case move_indirect_jump
    far_slot 1f
    lea resume(%rip), %rax
    mov %rax, (%r8)
    jmp *0x28ae0f(%rip)
1:  .cfi_endproc
    .size move_indirect_jump, . - move_indirect_jump
    .type resume, @function
resume:
    .cfi_startproc
    mov $1, %eax
    mov $2, %r8d
    done resume

// void run(void (*code)(void), long flags)
    .globl run
run:
    .irp register, rbx, rbp, r12, r13, r14, r15
    push %\register
    .endr
    push %rdi
    push %rsi
    .set value, 0x1234567
    .irp register, rax, rbx, rdx, rsi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
    .set value, value * 7 + 1
    movabs $value, %\register
    .endr
    mov $3, %ecx
    mov $MEMORY, %edi
    popf
    call *(%rsp)
    pushf
    .set slot, 0
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
    mov %\register, registers + slot(%rip)
    .set slot, slot + 8
    .endr
    popq registers + slot(%rip)
    .irp register, rdi, r15, r14, r13, r12, rbp, rbx
    pop %\register
    .endr
    ret

    .lcomm arena, 8 << 20
    .section .note.GNU-stack, "", @progbits
