#include "store/store.h"

#include <stdlib.h>

#include "base/hash.h"

uint32_t store_frame(struct store *store, struct store_frame frame)
{
    uint64_t key = hash_mix(hash_mix(hash_mix(0, (uintptr_t)frame.origin), frame.address), frame.detail),
             found;
    for (; (found = table_get(&store->frame_ids, key)); key++) {
        if (memcmp(&store->frames.items[found - 1], &frame, sizeof frame) == 0)
            return (uint32_t)found - 1;
    }
    size_t count = store->frames.count;
    if (count >= STORE_MAX_STACKS || !vector_reserve(&store->frames, count + 1) ||
        !table_put(&store->frame_ids, key, count + 1))
        return STORE_FAILED;
    store->frames.items[store->frames.count++] = frame;
    return (uint32_t)count;
}

static bool grow(struct stack_table *stacks)
{
    struct stacks_size size = stacks_next_size(stacks);
    void *old = stacks->nodes, *memory = malloc(stacks_bytes(size));
    if (!memory)
        return false;
    stacks_move(stacks, memory, size);
    free(old);
    return true;
}

uint32_t store_push(struct store *store, uint32_t stack, uint32_t frame)
{
    struct stack_table *stacks = &store->stacks;
    if (stack == STORE_FAILED || frame == STORE_FAILED)
        return STORE_FAILED;
    if (stacks->count < STORE_MAX_STACKS && (!stacks_are_full(stacks) || grow(stacks)))
        return stacks_push(stacks, stack, frame);
    uint32_t known = stacks_find(stacks, stack, frame);
    return known == STACKS_EMPTY ? STORE_FAILED : known;
}

size_t store_unfold(const struct store *store, uint32_t stack, uint32_t *frames, size_t capacity)
{
    return stacks_unfold(&store->stacks, stack, frames, capacity);
}

void store_free(struct store *store)
{
    free(store->frames.items);
    free(store->stacks.nodes);
    table_clear(&store->frame_ids);
    *store = (struct store){0};
}
