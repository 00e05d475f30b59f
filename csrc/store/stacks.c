#include "store/stacks.h"

#include "base/hash.h"

#define LEAST_SIZE 32

struct stacks_size stacks_next_size(const struct stack_table *stacks)
{
    struct stacks_size size = {2 * stacks->count + LEAST_SIZE, LEAST_SIZE};
    while (size.slots < 4 * stacks->branches)
        size.slots *= 2;
    return size;
}

size_t stacks_bytes(struct stacks_size size)
{
    return size.nodes * sizeof(struct stack_node) + size.slots * sizeof(uint32_t);
}

static bool is_node(const struct stack_table *stacks, uint32_t id, struct stack_node node)
{
    return stacks_top(stacks, id).parent == node.parent && stacks_top(stacks, id).frame == node.frame;
}

/* A branch's slot, or the free one where it belongs. */
static uint32_t *probe(const struct stack_table *stacks, struct stack_node node)
{
    size_t mask = stacks->room.slots - 1, at = hash_mix(0, (uint64_t)node.parent << 32 | node.frame) & mask;
    while (stacks->slots[at] && !is_node(stacks, stacks->slots[at], node))
        at = (at + 1) & mask;
    return &stacks->slots[at];
}

void stacks_move(struct stack_table *stacks, void *memory, struct stacks_size size)
{
    if (stacks->count)
        memcpy(memory, stacks->nodes, stacks->count * sizeof *stacks->nodes);
    stacks->nodes = memory;
    stacks->slots = (uint32_t *)(stacks->nodes + size.nodes);
    stacks->room = size;
    memset(stacks->slots, 0, size.slots * sizeof *stacks->slots);
    for (uint32_t id = 1; id <= stacks->count; id++) {
        if (stacks_top(stacks, id).parent != id - 1)
            *probe(stacks, stacks_top(stacks, id)) = id;
    }
}

uint32_t stacks_find(const struct stack_table *stacks, uint32_t stack, uint32_t frame)
{
    struct stack_node node = {stack, frame};
    if (stack == stacks->count)
        return STACKS_EMPTY;
    return is_node(stacks, stack + 1, node) ? stack + 1 : *probe(stacks, node);
}

uint32_t stacks_push(struct stack_table *stacks, uint32_t stack, uint32_t frame)
{
    uint32_t id = stacks_find(stacks, stack, frame);
    if (id != STACKS_EMPTY)
        return id;
    struct stack_node node = {stack, frame};
    stacks->nodes[stacks->count++] = node;
    id = (uint32_t)stacks->count;
    if (stack != id - 1) {
        *probe(stacks, node) = id;
        stacks->branches++;
    }
    return id;
}

size_t stacks_depth(const struct stack_table *stacks, uint32_t stack)
{
    size_t depth = 0;
    for (; stack != STACKS_EMPTY; stack = stacks_top(stacks, stack).parent)
        depth++;
    return depth;
}

size_t stacks_unfold(const struct stack_table *stacks, uint32_t stack, uint32_t *frames, size_t capacity)
{
    size_t count = 0;
    for (; stack != STACKS_EMPTY && count < capacity; stack = stacks_top(stacks, stack).parent)
        frames[count++] = stacks_top(stacks, stack).frame;
    return count;
}
