/* The image runs in the top 2 GiB. Each group of sections has its own pages, since each has its own rights. */
ENTRY(sure_boot_physical)

IMAGE_OFFSET = 0xffffffff80000000;
sure_boot_physical = sure_boot - IMAGE_OFFSET;

PHDRS {
    code PT_LOAD;
    data PT_LOAD;
    note PT_NOTE;
}

SECTIONS {
    . = IMAGE_OFFSET + 0x100000;

    /* Unmapped once the real page tables are in place. */
    .boot : AT(ADDR(.boot) - IMAGE_OFFSET) { KEEP(*(.boot_text)) *(.boot_data) } :code
    .note.pvh : { KEEP(*(.note.pvh)) } :code :note

    .nucleus_text ALIGN(4K) : { sure_nucleus_text = .; *(.nucleus_text) } :code
    .text ALIGN(4K) : { sure_text = .; *(.text .text.*) } :code
    .gate_table ALIGN(4K) : { sure_gate_table = .; *(.gate_table) } :code
    .rodata ALIGN(4K) : { sure_rodata = .; *(.rodata .rodata.* .data.rel.ro .data.rel.ro.*) } :code
    .got : { *(.got .got.plt) } :code
    .nucleus_data ALIGN(4K) : { sure_nucleus_data = .; *(.nucleus_data) } :data
    .data ALIGN(4K) : { sure_data = .; *(.data .data.*) } :data
    .bss : { *(.bss .bss.*) } :data
    . = ALIGN(4K);
    sure_data_end = .;

    /* One unmapped page, then the protected stack. QEMU's RAM is zero, so the file need not cover it. */
    sure_stack = . + 4K;
    sure_stack_top = sure_stack + 256K;

    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .gcc_except_table .gcc_except_table.* .comment .note.gnu.*) }
}
