#include "sampler/spans.h"

#include <stdlib.h>

#include "base/hash.h"

#define MAX_SPANS (1 << 18)

struct span {
    uint64_t key, start;
    uint64_t from; /* how much of it has been delivered */
    uint32_t row;  /* STORE_FAILED once it has been given up */
    uint16_t cpu;
    uint8_t source, status;
    struct call call;
};

/* A thread waits for one thing at a time, but its calls nest. */
static uint64_t slot_of(uint32_t tid, uint8_t source, uint64_t key)
{
    return hash_mix(hash_mix(0, (uint64_t)source << 32 | tid), source == SOURCE_BLOCKED ? 0 : key);
}

static void give_up(struct engine *engine, struct span *span, enum loss cause)
{
    engine->counts.lost[cause] += span->row != STORE_FAILED && span->from == span->start;
    span->row = STORE_FAILED;
}

static void deliver(struct engine *engine, struct span *span, uint64_t now)
{
    if (span->row == STORE_FAILED)
        return;
    /* A wait that is delivered in parts is a sample each time. */
    engine->counts.taken += span->from != span->start;
    now = now > span->from ? now : span->from + 1;
    struct moment moment = {span->from, now - span->from, span->row, span->cpu};
    engine_deliver(engine, moment, span->status, span->source == SOURCE_BLOCKED ? NULL : &span->call);
    span->from = now;
}

void spans_start(struct engine *engine, const struct sample_record *head, uint32_t row,
                 const struct call *call)
{
    uint64_t slot = slot_of(head->tid, head->source, head->weight);
    struct span *span = table_pointer(table_get(&engine->spans, slot));
    if (span && head->source == SOURCE_BLOCKED && span->key == head->weight) {
        engine->skipped++; /* both the scheduler's hook and the first survey saw this wait */
        return;
    }
    if (span) {
        give_up(engine, span, LOSS_UNFINISHED);
    } else if (engine->spans.count >= MAX_SPANS || !(span = malloc(sizeof *span)) ||
               !table_put(&engine->spans, slot, (uintptr_t)span)) {
        free(span);
        engine->counts.lost[LOSS_MEMORY]++;
        return;
    }
    *span = (struct span){head->weight, head->time,   head->time,   row,
                          head->cpu,    head->source, head->status, *call};
}

void spans_end(struct engine *engine, const struct span_end_record *end)
{
    uint64_t slot = slot_of(end->tid, end->source, end->key);
    struct span *span = table_pointer(table_get(&engine->spans, slot));
    bool cancels = end->source == SOURCE_BLOCKED && end->result == SPAN_CANCELLED;
    if (!span || (cancels && span->key != end->key))
        return;
    span->call.result = end->result;
    span->call.has_result = true;
    if (cancels)
        engine->skipped++;
    else if (span->key == end->key)
        deliver(engine, span, end->time);
    else
        give_up(engine, span, LOSS_UNFINISHED);
    table_remove(&engine->spans, slot);
    free(span);
}

void spans_flush(struct engine *engine, uint64_t now, uint64_t doubtful)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&engine->spans, &cursor));) {
        struct span *span = table_pointer(slot->value);
        if (span->source == SOURCE_BLOCKED && span->start <= doubtful)
            give_up(engine, span, LOSS_UNFINISHED);
        else if (span->source == SOURCE_BLOCKED)
            deliver(engine, span, now);
    }
}

void spans_drop(struct engine *engine)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&engine->spans, &cursor));) {
        give_up(engine, table_pointer(slot->value), LOSS_UNFINISHED);
        free(table_pointer(slot->value));
    }
    table_clear(&engine->spans);
}

void spans_move(struct engine *engine, struct ledger *next)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&engine->spans, &cursor));) {
        struct span *span = table_pointer(slot->value);
        uint32_t row =
            span->row == STORE_FAILED ? STORE_FAILED : ledger_adopt(next, engine->ledger, span->row);
        if (row == STORE_FAILED)
            give_up(engine, span, LOSS_MEMORY);
        span->row = row;
    }
}
