#include "sampler/ledger.h"

#include <stdlib.h>

#include "base/hash.h"

struct ledger *ledger_new(void)
{
    struct ledger *ledger = calloc(1, sizeof *ledger);
    if (ledger) {
        ledger->references = 1;
        pthread_mutex_init(&ledger->lock, NULL);
    }
    return ledger;
}

struct ledger *ledger_ref(struct ledger *ledger)
{
    atomic_fetch_add(&ledger->references, 1);
    return ledger;
}

void ledger_unref(struct ledger *ledger)
{
    if (!ledger || atomic_fetch_sub(&ledger->references, 1) > 1)
        return;
    for (size_t i = 0; i < ledger->store.frames.count; i++)
        image_unref(ledger->store.frames.items[i].origin);
    store_free(&ledger->store);
    table_clear(&ledger->label_ids);
    table_clear(&ledger->row_ids);
    free(ledger->labels.items);
    free(ledger->rows.items);
    free(ledger->timeline.items);
    free(ledger->queue.samples.items);
    free(ledger->queue.calls.items);
    pthread_mutex_destroy(&ledger->lock);
    free(ledger);
}

uint32_t ledger_push(struct ledger *ledger, uint32_t stack, struct store_frame frame)
{
    size_t known = ledger->store.frames.count;
    uint32_t id = store_frame(&ledger->store, frame);
    if (ledger->store.frames.count > known)
        image_ref(frame.origin);
    return store_push(&ledger->store, stack, id);
}

uint32_t ledger_row(struct ledger *ledger, const struct labels *labels, uint32_t stack)
{
    if (stack == STORE_FAILED || !vector_reserve(&ledger->labels, ledger->labels.count + 1) ||
        !vector_reserve(&ledger->rows, ledger->rows.count + 1))
        return STORE_FAILED;
    uint64_t key = hash_bytes(0, labels, sizeof *labels), label_id = table_get(&ledger->label_ids, key);
    if (!label_id) {
        if (!table_put(&ledger->label_ids, key, label_id = ledger->labels.count + 1))
            return STORE_FAILED;
        ledger->labels.items[ledger->labels.count++] = *labels;
    }
    key = label_id << 32 | stack;
    uint64_t id = table_get(&ledger->row_ids, key);
    if (!id) {
        if (ledger->rows.count >= STORE_MAX_STACKS ||
            !table_put(&ledger->row_ids, key, id = ledger->rows.count + 1))
            return STORE_FAILED;
        ledger->rows.items[ledger->rows.count++] =
            (struct row){.labels = (uint32_t)label_id - 1, .stack = stack};
    }
    return (uint32_t)id - 1;
}

uint32_t ledger_adopt(struct ledger *ledger, struct ledger *earlier, uint32_t row)
{
    uint32_t frames[MAX_STACK_FRAMES], stack = STORE_EMPTY_STACK;
    const struct row *old = &earlier->rows.items[row];
    for (size_t i = store_unfold(&earlier->store, old->stack, frames, MAX_STACK_FRAMES); i-- > 0;)
        stack = ledger_push(ledger, stack, earlier->store.frames.items[frames[i]]);
    return ledger_row(ledger, &earlier->labels.items[old->labels], stack);
}
