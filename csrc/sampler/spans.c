#include "sampler/spans.h"

#include <stdlib.h>

#include "base/hash.h"

#define MAX_SPANS (1 << 18)

struct span {
    uint64_t key, start;
    uint64_t from;   /* how much of it has been delivered */
    uint64_t caller; /* of a call that may end unseen, until that has been told; else 0 */
    uint32_t pid;
    uint32_t row; /* STORE_FAILED once it has been given up */
    uint16_t cpu;
    uint8_t source, status;
    struct call call;
};

/* A thread waits for one thing at a time. The key of a call is enough, on whichever thread it ends. */
static uint64_t slot_of(uint32_t tid, uint8_t source, uint64_t key)
{
    return hash_mix(hash_mix(0, source), source == SOURCE_BLOCKED ? tid : key);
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

static void discard(struct engine *engine, uint64_t slot)
{
    struct span *span = table_pointer(table_get(&engine->spans, slot));
    if (!span)
        return;
    give_up(engine, span, LOSS_UNFINISHED);
    table_remove(&engine->spans, slot);
    free(span);
}

/* A call whose place another has taken may yet end: see bpf/calls.h. The latest of them are kept. */
static void displace(struct engine *engine, uint64_t slot, struct span *span)
{
    uint64_t aside = hash_mix(slot, span->start);
    if (!vector_reserve(&engine->displaced, MAX_DISPLACED_CALLS) ||
        !table_put(&engine->spans, aside, (uintptr_t)span)) {
        discard(engine, slot);
        return;
    }
    table_remove(&engine->spans, slot);
    uint64_t *oldest = &engine->displaced.items[engine->displaced.count % MAX_DISPLACED_CALLS];
    if (engine->displaced.count++ >= MAX_DISPLACED_CALLS)
        discard(engine, *oldest);
    *oldest = aside;
}

void spans_start(struct engine *engine, const struct raw_sample *sample, uint32_t row,
                 const struct call *call)
{
    const struct sample_record *head = &sample->head;
    uint64_t slot = slot_of(head->tid, head->source, head->weight);
    struct span *span = table_pointer(table_get(&engine->spans, slot));
    if (span && head->source == SOURCE_BLOCKED && span->key == head->weight) {
        engine->skipped++; /* both the scheduler's hook and the first survey saw this wait */
        return;
    }
    if (span && head->source != SOURCE_BLOCKED && span->start != head->time)
        displace(engine, slot, span);
    else
        discard(engine, slot);
    if (!(span = engine->spans.count < MAX_SPANS ? malloc(sizeof *span) : NULL) ||
        !table_put(&engine->spans, slot, (uintptr_t)span)) {
        free(span);
        engine->counts.lost[LOSS_MEMORY]++;
        return;
    }
    *span = (struct span){.key = head->weight,
                          .start = head->time,
                          .from = head->time,
                          .caller = head->argument_count ? sample->arguments[PROBE_ARGUMENTS] : 0,
                          .pid = head->process.pid,
                          .row = row,
                          .cpu = head->cpu,
                          .source = head->source,
                          .status = head->status,
                          .call = *call};
}

static void end_call(struct engine *engine, uint64_t slot, const struct span_end_record *end)
{
    struct span *span = table_pointer(table_get(&engine->spans, slot));
    if (!span || span->start != end->start)
        span = table_pointer(table_get(&engine->spans, slot = hash_mix(slot, end->start)));
    if (!span)
        return;
    span->call.result = end->result;
    span->call.has_result = true;
    deliver(engine, span, end->time);
    discard(engine, slot);
}

/* The same stack goes on in state R. */
static void wait_for_cpu(struct engine *engine, struct span *span, uint64_t now)
{
    struct ledger *ledger = engine->ledger;
    if (span->row == STORE_FAILED)
        return;
    struct row row = ledger->rows.items[span->row];
    struct labels labels = ledger->labels.items[row.labels];
    if (labels.task_state == 'R')
        return;
    deliver(engine, span, now);
    labels.task_state = 'R';
    pthread_mutex_lock(&ledger->lock);
    span->row = ledger_row(ledger, &labels, row.stack);
    pthread_mutex_unlock(&ledger->lock);
}

static void end_wait(struct engine *engine, uint64_t slot, const struct span_end_record *end)
{
    struct span *span = table_pointer(table_get(&engine->spans, slot));
    /* A thread can be woken while it still runs. */
    if (!span || (span->key != end->key && end->result != WAIT_RUNS))
        return;
    if (end->result == WAIT_WOKEN && engine->options->preempted) {
        wait_for_cpu(engine, span, end->time);
        return;
    }
    if (end->result == WAIT_CANCELLED && span->row != STORE_FAILED && span->from == span->start) {
        engine->skipped++;
        span->row = STORE_FAILED;
    } else if (span->key == end->key && end->result != WAIT_CANCELLED) {
        deliver(engine, span, end->time);
    }
    discard(engine, slot);
}

void spans_end(struct engine *engine, const struct span_end_record *end)
{
    (end->source == SOURCE_BLOCKED ? end_wait : end_call)(engine, slot_of(end->tid, end->source, end->key),
                                                          end);
}

bool spans_next_overdue(struct engine *engine, size_t *cursor, uint64_t before, struct overdue_call *call)
{
    for (struct table_slot *slot; (slot = table_next(&engine->spans, cursor));) {
        struct span *span = table_pointer(slot->value);
        if (span->caller && span->start < before) {
            *call = (struct overdue_call){span->source - SOURCE_PROBE, (pid_t)span->pid, span->caller};
            span->caller = 0;
            return true;
        }
    }
    return false;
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
    engine->displaced.count = 0;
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
