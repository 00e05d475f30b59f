/* Interned frames that have no names yet, and their stacks, in memory of the C library's. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "store/stacks.h"

#define STORE_EMPTY_STACK STACKS_EMPTY
#define STORE_FAILED UINT32_MAX /* out of memory, or full */
#define STORE_MAX_STACKS (1U << 24)

/* What the fields mean is up to the user of the store. */
struct store_frame {
    void *origin;
    uint64_t address;
    uint64_t detail;
};

/* A zeroed one is empty. Ids count up: a frame's from 0, a stack's from 1. */
struct store {
    VECTOR(struct store_frame) frames;
    struct table frame_ids;
    struct stack_table stacks;
};

uint32_t store_frame(struct store *store, struct store_frame frame);
/* Passes STORE_FAILED on. */
uint32_t store_push(struct store *store, uint32_t stack, uint32_t frame);
/* Writes up to `capacity` of a stack's frames, leaf first, and returns how many. */
size_t store_unfold(const struct store *store, uint32_t stack, uint32_t *frames, size_t capacity);
void store_free(struct store *store);
