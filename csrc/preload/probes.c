#include "preload/probes.h"

/* In assembly, so that each begins with a no-op: the kernel runs that itself, which spares a second trap. */
#define PROBED(name)                                                                                         \
    __asm__(".pushsection .text\n.p2align 4\n.globl " #name "\n.type " #name ", %function\n" #name           \
            ":\n.cfi_startproc\nnop\nret\n.cfi_endproc\n.size " #name ", . - " #name "\n.popsection")

PROBED(prof_loaded);
PROBED(prof_hooked);
PROBED(prof_allocated);
PROBED(prof_freed);
PROBED(prof_bell);
PROBED(prof_stack);

bool is_probed(uintptr_t function)
{
    uint8_t first_of_no_op = UW_CALL_PUSH ? 0x90 : 0x1f;
    return *(const volatile uint8_t *)function != first_of_no_op;
}
