/* A stretch of code as a list of instructions, and how each can be reached. */
#pragma once

#include "base/vector.h"
#include "object/code/shape.h"

#define NO_STEP UINT32_MAX

struct code_stretch {
    const uint8_t *code;
    uint64_t address;
    uint32_t size;
    const address_list *functions; /* where symbols say that some begin, sorted */
    bool is_aligned;               /* the stack is, at each call, as the calling convention asks */
    uint64_t root;                 /* where the program begins, or 0 */
};

struct step {
    struct effect effect;
    uint32_t offset;
    uint32_t target;                   /* the step that it calls or jumps to, or NO_STEP */
    bool is_entry;                     /* a function certainly begins here */
    bool is_jumped_to, is_branched_to; /* by any jump; by one that may not be taken */
    bool is_fallen_into;               /* from other than a call or padding */
    /* The rest is the flood's. */
    uint32_t piece;  /* 0 until it is reached */
    uint32_t origin; /* the entry from which it was */
    struct shape shape;
};

typedef VECTOR(struct step) step_list;

/* Bytes that are no instruction become traps. False when memory runs out. */
bool sweep(const struct code_stretch *input, step_list *steps);
uint32_t sweep_step_at(const struct code_stretch *input, const step_list *steps, uint64_t address);
