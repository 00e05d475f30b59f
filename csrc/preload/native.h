/* The walk of a thread's own native frames. Most of a stack is as the last walk found it, and is only
 * checked. */
#pragma once

#include "preload/reading.h"

#define CACHED_RULES 4096

/* What led from a frame to its caller, for a later walk to check. */
struct step {
    uint64_t return_slot, return_word; /* the slot is 0 at the root, and 1 if it cannot be checked so */
    uint64_t fp_slot, callers_fp;      /* the slot is 0 unless a caller needs what it holds */
    uint64_t fp;
    bool needs_fp, uses_fp, restores_fp;
    bool is_generated; /* its code is, or a caller's */
};

/* Zeroed, it is ready. Its arrays are filled from the end, which has the root. */
struct native_walk {
    size_t count;
    enum walk_status status;
    uint64_t missing; /* after a walk that has failed: code that prof has given no rules for, or 0 */
    __u64 frames[MAX_USER_FRAMES], stack_pointers[MAX_USER_FRAMES];
    uint64_t hashes[MAX_USER_FRAMES]; /* of a frame with its callers */
    struct step steps[MAX_USER_FRAMES];
    struct {
        uint64_t address, sp;
        struct step step;
    } fresh[MAX_USER_FRAMES];
    struct cached_rule {
        uint64_t address;
        uint32_t epoch;
        struct unwind_rule rule;
    } rules[CACHED_RULES];
};

/* A thread's stack, leaf first. */
struct view {
    const __u64 *regs, *frames, *stack_pointers;
    size_t count;
    uint64_t hash;
    bool has_generated_code;
};

/* Walks from the caller of the function whose registers these are. False if it is to be left to the kernel.
 */
bool native_walk(struct native_walk *walk, struct channel *channel, uint32_t epoch, const __u64 *regs,
                 struct view *view);
