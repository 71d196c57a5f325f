// The driver wants a fat binary aligned to 8 bytes.
asm(".pushsection .rodata\n"
    ".balign 16\n"
    ".globl octavo_cuda_kernels\n"
    ".hidden octavo_cuda_kernels\n"
    "octavo_cuda_kernels:\n"
    ".incbin \"" OCTAVO_FATBIN_PATH
    "\"\n"
    ".popsection\n");
