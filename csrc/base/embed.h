/* Puts a file into the module, so that running prof needs no compiler and no data file. */
#pragma once

/* Defines NAME[] and NAME_end[]. */
#define EMBED(name, path)                                                                                    \
    __asm__(".section .rodata\n.balign 8\n.hidden " #name ", " #name "_end\n.global " #name ", " #name       \
            "_end\n" #name ": .incbin \"" path "\"\n" #name "_end:\n.previous");                             \
    extern const char(name)[], name##_end[]
