@ The pixels of seven.npy, which follow a header of 128 bytes.
  .section .rodata
  .balign 4
  .global image
image:
  .incbin "seven.npy", 128
