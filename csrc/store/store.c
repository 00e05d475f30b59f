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

uint32_t store_push(struct store *store, uint32_t stack, uint32_t frame)
{
    if (stack == STORE_FAILED || frame == STORE_FAILED)
        return STORE_FAILED;
    uint64_t key = (uint64_t)stack << 32 | frame, found = table_get(&store->node_ids, key);
    if (found)
        return (uint32_t)found;
    size_t count = store->nodes.count;
    if (count >= STORE_MAX_STACKS || !vector_reserve(&store->nodes, count + 1) ||
        !table_put(&store->node_ids, key, count + 1))
        return STORE_FAILED;
    store->nodes.items[store->nodes.count++] = (struct store_node){stack, frame};
    return (uint32_t)count + 1;
}

size_t store_unfold(const struct store *store, uint32_t stack, uint32_t *frames, size_t capacity)
{
    size_t count = 0;
    for (; stack != STORE_EMPTY_STACK && count < capacity; stack = store->nodes.items[stack - 1].parent)
        frames[count++] = store->nodes.items[stack - 1].frame;
    return count;
}

void store_free(struct store *store)
{
    free(store->frames.items);
    free(store->nodes.items);
    table_clear(&store->frame_ids);
    table_clear(&store->node_ids);
    *store = (struct store){0};
}
