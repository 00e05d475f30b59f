/*
 * Interned stacks. A stack is a frame on top of a shorter stack, so stacks share their roots and together are
 * a call tree. A frame is any number. The caller owns the memory, so nothing here can fail.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STACKS_EMPTY 0

struct stack_node {
    uint32_t parent, frame;
};

struct stacks_size {
    size_t nodes, slots;
};

/*
 * A zeroed one is empty and full. Ids count up from 1, so a stack's is greater than its parent's. Most nodes
 * come straight after their parent and are found there; only the others, the branches, are in the hash table.
 */
struct stack_table {
    struct stack_node *nodes; /* the start of its memory */
    uint32_t *slots;
    size_t count, branches;
    struct stacks_size room;
};

static inline struct stack_node stacks_top(const struct stack_table *stacks, uint32_t stack)
{
    return stacks->nodes[stack - 1];
}

static inline bool stacks_are_full(const struct stack_table *stacks)
{
    return stacks->count == stacks->room.nodes || stacks->branches == stacks->room.slots / 2;
}

/* A size that leaves room to grow, and the bytes that a size takes. */
struct stacks_size stacks_next_size(const struct stack_table *stacks);
size_t stacks_bytes(struct stacks_size size);
/* Goes on in other memory, of a size that stacks_next_size gave for these stacks or for more. */
void stacks_move(struct stack_table *stacks, void *memory, struct stacks_size size);

/* STACKS_EMPTY if there is no such stack. */
uint32_t stacks_find(const struct stack_table *stacks, uint32_t stack, uint32_t frame);
/* They must not be full. */
uint32_t stacks_push(struct stack_table *stacks, uint32_t stack, uint32_t frame);
size_t stacks_depth(const struct stack_table *stacks, uint32_t stack);
/* Writes up to `capacity` of a stack's frames, leaf first, and returns how many. */
size_t stacks_unfold(const struct stack_table *stacks, uint32_t stack, uint32_t *frames, size_t capacity);
