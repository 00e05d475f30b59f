/* User registers, numbered as the kernel saves them, so that a sample's are copied and not shuffled. */
#pragma once

#if defined(__x86_64__)

/* r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs flags rsp ss */
#define UW_REGISTERS 21
#define UW_PC 16
#define UW_SP 19
#define UW_FP 4
#define UW_AUX 5             /* rbx: the dynamic loader's resolver keeps its frame there */
#define UW_SPARE 15          /* no rule refers to it */
#define UW_FIRST_PRESERVED 0 /* the registers that a call keeps */
#define UW_LAST_PRESERVED 5
#define UW_RESULT 10
#define UW_ARGUMENTS 14, 13, 12, 11, 9, 8
#define UW_GO_ARGUMENTS 10, 5, 11, 14, 13, 9
#define UW_GOROUTINE 1
#define UW_CALL_PUSH 8 /* what a call adds to the stack */
#define UW_MODE 17
#define UW_MODE_IS_32_BIT(mode) (((mode)&0xffff) == 0x23)
/* Where a signal frame keeps the interrupted registers, and in which order. */
#define UW_SIGNAL_OFFSET 40
#define UW_SIGNAL_COUNT 17
#define UW_SIGNAL_REGISTER(i) ((const __u8[]){9, 8, 7, 6, 3, 2, 1, 0, 14, 13, 4, 5, 12, 10, 11, 19, 16}[i])

#elif defined(__aarch64__)

#define UW_REGISTERS 34
#define UW_PC 32
#define UW_SP 31
#define UW_FP 29
#define UW_AUX 30 /* the link register */
#define UW_SPARE 33
#define UW_FIRST_PRESERVED 19
#define UW_LAST_PRESERVED 28
#define UW_RESULT 0
#define UW_ARGUMENTS 0, 1, 2, 3, 4, 5
#define UW_GO_ARGUMENTS UW_ARGUMENTS
#define UW_GOROUTINE 28
#define UW_CALL_PUSH 0
#define UW_MODE 33
#define UW_MODE_IS_32_BIT(mode) ((mode)&0x10)
#define UW_SIGNAL_OFFSET 312
#define UW_SIGNAL_COUNT 33
#define UW_SIGNAL_REGISTER(i) (i)

#else
#error "prof runs on x86-64 and arm64"
#endif

#define UW_BIT(reg) (1ULL << (reg))
#define UW_ALL (UW_BIT(UW_REGISTERS) - 1)
#define UW_IS_32_BIT(regs) UW_MODE_IS_32_BIT((regs)[UW_MODE])
