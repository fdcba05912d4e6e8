/* A small Cortex-M4, within the memory of QEMU's mps2-an386. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 32K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16K
}

ENTRY(reset)

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
  /* First, so that an overflow runs off the RAM instead of into the data. */
  .stack (NOLOAD) : { *(.stack) } > RAM
  .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
  data_in_flash = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss*) bss_end = .; } > RAM
  /DISCARD/ : { *(.ARM.exidx*) }
}
