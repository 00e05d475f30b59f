#include "sampler/totals.h"

#include <stdlib.h>

#include "base/hash.h"
#include "runtime/frames.h"

#define MAX_LABEL_WORDS (1 << 25)

struct totals *totals_new(void)
{
    struct totals *totals = calloc(1, sizeof *totals);
    if (totals) {
        totals->references = 1;
        pthread_mutex_init(&totals->lock, NULL);
    }
    return totals;
}

struct totals *totals_ref(struct totals *totals)
{
    atomic_fetch_add(&totals->references, 1);
    return totals;
}

void totals_unref(struct totals *totals)
{
    if (!totals || atomic_fetch_sub(&totals->references, 1) > 1)
        return;
    for (size_t i = 0; i < totals->store.frames.count; i++)
        image_unref(totals->store.frames.items[i].origin);
    store_free(&totals->store);
    table_clear(&totals->label_ids);
    table_clear(&totals->row_ids);
    table_clear(&totals->value_ids);
    free(totals->in_vm.items);
    free(totals->values.items);
    free(totals->queue.values.items);
    free(totals->labels.items);
    free(totals->rows.items);
    free(totals->timeline.items);
    free(totals->queue.samples.items);
    free(totals->queue.calls.items);
    pthread_mutex_destroy(&totals->lock);
    free(totals);
}

bool totals_may_be_of_vm(const struct store_frame *frame)
{
    const struct image *image = frame->origin;
    return image &&
           (image->kind == IMAGE_FUNCTION || (image->kind == IMAGE_ELF && frame->detail == FRAME_UNSEARCHED));
}

uint32_t totals_push(struct totals *totals, uint32_t stack, struct store_frame frame)
{
    size_t known = totals->store.frames.count;
    if (!vector_reserve(&totals->in_vm, totals->in_vm.count + 1))
        return STORE_FAILED;
    uint32_t id = store_frame(&totals->store, frame);
    if (totals->store.frames.count > known)
        image_ref(frame.origin);
    uint32_t pushed = store_push(&totals->store, stack, id);
    if (totals->store.stacks.count > totals->in_vm.count)
        totals->in_vm.items[totals->in_vm.count++] =
            totals_is_in_vm(totals, stack) || totals_may_be_of_vm(&frame);
    return pushed;
}

uint32_t totals_add_value(struct totals *totals, uint32_t chain, const struct value *value)
{
    uint64_t key = hash_bytes(chain, value, sizeof *value + value->size),
             id = table_get(&totals->value_ids, key);
    size_t end = totals->values.count + 1 + VALUE_WORDS(value->size);
    if (id)
        return (uint32_t)id;
    if (chain == STORE_FAILED || end > MAX_LABEL_WORDS || !vector_reserve(&totals->values, end) ||
        !table_put(&totals->value_ids, key, id = totals->values.count + 1))
        return STORE_FAILED;
    totals->values.items[id - 1] = chain;
    memcpy(&totals->values.items[id], value, sizeof *value + value->size);
    totals->values.count = end;
    return (uint32_t)id;
}

uint32_t totals_row(struct totals *totals, const struct labels *labels, uint32_t stack)
{
    if (stack == STORE_FAILED || labels->unit == STORE_FAILED || labels->scopes == STORE_FAILED ||
        labels->values == STORE_FAILED || !vector_reserve(&totals->labels, totals->labels.count + 1) ||
        !vector_reserve(&totals->rows, totals->rows.count + 1))
        return STORE_FAILED;
    uint64_t key = hash_bytes(0, labels, sizeof *labels), label_id = table_get(&totals->label_ids, key);
    if (!label_id) {
        if (!table_put(&totals->label_ids, key, label_id = totals->labels.count + 1))
            return STORE_FAILED;
        totals->labels.items[totals->labels.count++] = *labels;
    }
    key = label_id << 32 | stack;
    uint64_t id = table_get(&totals->row_ids, key);
    if (!id) {
        if (totals->rows.count >= STORE_MAX_STACKS ||
            !table_put(&totals->row_ids, key, id = totals->rows.count + 1))
            return STORE_FAILED;
        totals->rows.items[totals->rows.count++] =
            (struct row){.labels = (uint32_t)label_id - 1, .stack = stack};
    }
    return (uint32_t)id - 1;
}

static uint32_t adopt_stack(struct totals *totals, struct totals *earlier, uint32_t old)
{
    uint32_t frames[MAX_STACK_FRAMES], stack = STORE_EMPTY_STACK;
    for (size_t i = store_unfold(&earlier->store, old, frames, MAX_STACK_FRAMES); i-- > 0;)
        stack = totals_push(totals, stack, earlier->store.frames.items[frames[i]]);
    return stack;
}

static uint32_t adopt_values(struct totals *totals, const struct totals *earlier, uint32_t chain)
{
    if (!chain)
        return 0;
    const __u64 *words = &earlier->values.items[chain];
    return totals_add_value(totals, adopt_values(totals, earlier, (uint32_t)words[-1]), (const void *)words);
}

/* What is pending has no waker yet. */
uint32_t totals_adopt(struct totals *totals, struct totals *earlier, uint32_t row)
{
    const struct row *old = &earlier->rows.items[row];
    struct labels labels = earlier->labels.items[old->labels];
    labels.unit = adopt_stack(totals, earlier, labels.unit);
    labels.values = adopt_values(totals, earlier, labels.values);
    labels.scopes = adopt_stack(totals, earlier, labels.scopes);
    return totals_row(totals, &labels, adopt_stack(totals, earlier, old->stack));
}
