/* Makes a sample of a thread that stands still, by copying its stack. */
#pragma once

#include "process/memory.h"
#include "sampler/sample.h"

#define CAPTURE_PART (32ULL << 10)
#define LONGEST_CAPTURE (8 * CAPTURE_PART) /* in one piece */

struct capture {
    struct raw_sample sample; /* first, so that its stack finds the rest */
    struct reader *reader;
    uint64_t unreadable; /* the last block that was */
    size_t used;
    struct read_cache cache;
    uint8_t bytes[MAX_COPIED_BLOCKS * CAPTURE_PART];
};

/* Sets all of a sample that follows from registers. The rest of its head is zeros. */
void capture_registers(struct raw_sample *sample, const __u64 regs[UW_REGISTERS], __u64 known);
/* Where a copy of a stack begins: functions may keep things a little below the stack pointer. */
uint64_t capture_start(uint64_t sp);
/* Copies the stack up to `top`, or as far as one piece goes. */
void capture_stack(struct capture *capture, struct reader *reader, uint64_t top);
/* Copies its start, and then each further part as a walk reaches it. Until capture_end, reads are cached. */
void capture_lazily(struct capture *capture, struct reader *reader, uint64_t top);
void capture_end(struct capture *capture);
