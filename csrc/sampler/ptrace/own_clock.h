/*
 * Samples a thread of our own process, which ptrace cannot. A timer on its CPU time sends it a signal, and
 * the handler copies its stack and walks its VMs. The kernel looks at such timers on its tick, and sends the
 * signal only on the way back to user mode, so that no system call is interrupted.
 */
#pragma once

#include "runtime/own/vms.h"

#define OWN_STACK_BYTES (128 << 10)

struct own_sample {
    uint64_t time, weight;
    uint16_t cpu;
    __u64 regs[UW_REGISTERS];
    struct stack_part stack;
    size_t word_count;
    __u64 words[MAX_RUNTIME_WORDS];
    uint8_t bytes[OWN_STACK_BYTES];
};

struct own_clock;

/* NULL with errno set. It does not run yet. */
struct own_clock *own_clock_open(pid_t thread);
/* A period of 0 stops it. */
void own_clock_set(struct own_clock *clock, uint64_t period_ns);
void own_clock_describe(struct own_clock *clock, const struct process_vms *all);
/* The oldest sample that has not been dropped; NULL if there is none. */
const struct own_sample *own_clock_peek(const struct own_clock *clock);
void own_clock_drop(struct own_clock *clock);
/* How many have found no room since the last call. */
uint64_t own_clock_take_lost(struct own_clock *clock);
/* Takes NULL too. */
void own_clock_close(struct own_clock *clock);
