#include "sampler/pending.h"

#include <stdlib.h>

#include "base/hash.h"
#include "sampler/values/labels.h"
#include "sampler/values/settle.h"

#define MAX_PENDING (1 << 18)

struct pending {
    uint64_t key, start;
    uint64_t from;   /* how much of it has been delivered */
    uint64_t caller; /* of a call that may end unseen, until that has been told; else 0 */
    uint32_t pid;
    uint32_t row; /* STORE_FAILED once it has been given up */
    uint16_t cpu;
    uint8_t source, status;
    bool is_early; /* as its sample was */
    struct call call;
    size_t value_words;
    __u64 values[];
};

/* A thread waits for one thing at a time. The key of a call is enough, on whichever thread it ends. */
static uint64_t slot_of(uint32_t tid, uint8_t source, uint64_t key)
{
    return hash_mix(hash_mix(0, source), source == SOURCE_BLOCKED ? tid : key);
}

static void give_up(struct drain *drain, struct pending *pending, enum loss cause)
{
    drain->counts.lost[cause] += pending->row != STORE_FAILED && pending->from == pending->start;
    pending->row = STORE_FAILED;
}

static void deliver_as(struct drain *drain, struct pending *pending, uint64_t now, uint32_t row,
                       struct values values)
{
    if (row == STORE_FAILED)
        return;
    /* A wait that is delivered in parts is a sample each time. */
    drain->counts.taken += pending->from != pending->start;
    now = now > pending->from ? now : pending->from + 1;
    struct moment moment = {pending->from, now - pending->from, row, pending->cpu};
    drain_deliver(drain, moment, pending->status, pending->source == SOURCE_BLOCKED ? NULL : &pending->call,
                  values);
    pending->from = now;
}

static void deliver(struct drain *drain, struct pending *pending, uint64_t now)
{
    deliver_as(drain, pending, now, pending->row, (struct values){0});
}

static void discard(struct drain *drain, uint64_t slot)
{
    struct pending *pending = table_pointer(table_get(&drain->pending, slot));
    if (!pending)
        return;
    give_up(drain, pending, LOSS_UNFINISHED);
    table_remove(&drain->pending, slot);
    free(pending);
}

/* A call whose place another has taken may yet end: see bpf/calls.h. The latest of them are kept. */
static void displace(struct drain *drain, uint64_t slot, struct pending *pending)
{
    uint64_t aside = hash_mix(slot, pending->start);
    discard(drain, aside); /* one that began at the same instant */
    if (!vector_reserve(&drain->displaced, MAX_DISPLACED_CALLS) ||
        !table_put(&drain->pending, aside, (uintptr_t)pending)) {
        discard(drain, slot);
        return;
    }
    table_remove(&drain->pending, slot);
    uint64_t *oldest = &drain->displaced.items[drain->displaced.count % MAX_DISPLACED_CALLS];
    if (drain->displaced.count++ >= MAX_DISPLACED_CALLS)
        discard(drain, *oldest);
    *oldest = aside;
}

void pending_start(struct drain *drain, const struct raw_sample *sample, uint32_t row,
                   const struct call *call, struct values values)
{
    const struct sample_record *head = &sample->head;
    uint64_t slot = slot_of(head->tid, head->source, head->weight);
    struct pending *pending = table_pointer(table_get(&drain->pending, slot));
    if (pending && head->source == SOURCE_BLOCKED && pending->key == head->weight) {
        drain->skipped++; /* a survey has seen this wait again */
        if (pending->is_early && pending->row != STORE_FAILED) {
            pending->row = row;
            pending->status = head->status;
            pending->is_early = sample->is_early;
        }
        return;
    }
    if (pending && head->source != SOURCE_BLOCKED && pending->start != head->time)
        displace(drain, slot, pending);
    else
        discard(drain, slot);
    values.count = head->source == SOURCE_BLOCKED ? 0 : values.count; /* a wait's are labels only */
    if (!(pending = drain->pending.count < MAX_PENDING ? malloc(sizeof *pending + 8 * values.count) : NULL) ||
        !table_put(&drain->pending, slot, (uintptr_t)pending)) {
        free(pending);
        drain->counts.lost[LOSS_MEMORY]++;
        return;
    }
    *pending =
        (struct pending){.key = head->weight,
                         .start = head->time,
                         .from = head->time,
                         .caller = head->source >= SOURCE_PROBE ? sample->arguments[PROBE_ARGUMENTS] : 0,
                         .pid = head->process.pid,
                         .row = row,
                         .cpu = head->cpu,
                         .source = head->source,
                         .status = head->status,
                         .is_early = sample->is_early,
                         .call = *call,
                         .value_words = values.count};
    if (values.count)
        memcpy(pending->values, values.words, 8 * values.count);
}

static void end_call(struct drain *drain, uint64_t slot, const struct raw_end *end)
{
    struct pending *pending = table_pointer(table_get(&drain->pending, slot));
    if (!pending || pending->start != end->head.start)
        pending = table_pointer(table_get(&drain->pending, slot = hash_mix(slot, end->head.start)));
    if (!pending)
        return;
    pending->call.result = end->head.result;
    pending->call.has_result = !end->head.lacks_result;
    struct values values = {pending->values, pending->value_words};
    uint32_t row = pending->row;
    __u64 both[2 * ARRAY_LENGTH(drain->settled)];
    if (end->values.count) {
        struct values later =
            values_settle(drain, processes_find(&drain->processes, (pid_t)pending->pid), NULL, end->values);
        row = values_label(drain, row, later);
        memcpy(both, values.words, 8 * values.count);
        memcpy(both + values.count, later.words, 8 * later.count);
        values = (struct values){both, values.count + later.count};
    }
    deliver_as(drain, pending, end->head.time, row, values);
    discard(drain, slot);
}

/* An entry is 1 + the waker's row, above the low half of the wait's key. */
void pending_note_waker(struct drain *drain, const struct raw_sample *sample, uint32_t row)
{
    drain->skipped++;
    if (row != STORE_FAILED)
        table_put(&drain->wakers, sample->arguments[0],
                  (uint64_t)(row + 1) << 32 | (uint32_t)sample->head.weight);
}

/* Returns 1 + its row, or 0. The waking may have begun just before the thread left its CPU. */
static uint32_t take_waker(struct drain *drain, const struct end_record *end)
{
    uint64_t entry = table_get(&drain->wakers, end->tid);
    if (entry)
        table_remove(&drain->wakers, end->tid);
    return (uint32_t)end->key - (uint32_t)entry <= 1 ? (uint32_t)(entry >> 32) : 0;
}

static void deliver_woken(struct drain *drain, struct pending *pending, uint64_t now, uint32_t waker)
{
    struct totals *totals = drain->totals;
    uint32_t row = pending->row;
    if (waker && row != STORE_FAILED) {
        struct labels labels = totals->labels.items[totals->rows.items[row].labels];
        labels.waker = waker;
        pthread_mutex_lock(&totals->lock);
        row = totals_row(totals, &labels, totals->rows.items[row].stack);
        pthread_mutex_unlock(&totals->lock);
    }
    deliver_as(drain, pending, now, row == STORE_FAILED ? pending->row : row, (struct values){0});
}

/* The same stack goes on in state R. */
static void wait_for_cpu(struct drain *drain, struct pending *pending, uint64_t now, uint32_t waker)
{
    struct totals *totals = drain->totals;
    if (pending->row == STORE_FAILED)
        return;
    struct row row = totals->rows.items[pending->row];
    struct labels labels = totals->labels.items[row.labels];
    if (labels.task_state == 'R')
        return;
    deliver_woken(drain, pending, now, waker);
    labels.task_state = 'R';
    pthread_mutex_lock(&totals->lock);
    pending->row = totals_row(totals, &labels, row.stack);
    pthread_mutex_unlock(&totals->lock);
}

static void end_wait(struct drain *drain, uint64_t slot, const struct end_record *end)
{
    struct pending *pending = table_pointer(table_get(&drain->pending, slot));
    uint32_t waker = end->result == WAIT_WOKEN ? take_waker(drain, end) : 0;
    /* A thread can be woken while it still runs. */
    if (!pending || (pending->key != end->key && end->result != WAIT_RUNS))
        return;
    if (end->result == WAIT_WOKEN && drain->options->preempted) {
        wait_for_cpu(drain, pending, end->time, waker);
        return;
    }
    if (end->result == WAIT_CANCELLED && pending->row != STORE_FAILED && pending->from == pending->start) {
        drain->skipped++;
        pending->row = STORE_FAILED;
    } else if (pending->key == end->key && end->result != WAIT_CANCELLED && end->ago < end->time) {
        deliver_woken(drain, pending, end->time - end->ago, waker);
    }
    discard(drain, slot);
}

void pending_end(struct drain *drain, const struct raw_end *end)
{
    uint64_t slot = slot_of(end->head.tid, end->head.source, end->head.key);
    if (end->head.source == SOURCE_BLOCKED)
        end_wait(drain, slot, &end->head);
    else
        end_call(drain, slot, end);
}

bool pending_next_overdue(struct drain *drain, size_t *cursor, uint64_t before, struct overdue_call *call)
{
    for (struct table_slot *slot; (slot = table_next(&drain->pending, cursor));) {
        struct pending *pending = table_pointer(slot->value);
        if (pending->caller && pending->start < before) {
            *call =
                (struct overdue_call){pending->source - SOURCE_PROBE, (pid_t)pending->pid, pending->caller};
            pending->caller = 0;
            return true;
        }
    }
    return false;
}

bool pending_has_early_wait(struct drain *drain)
{
    size_t cursor = 0;
    for (struct table_slot *slot; drain->vms.files_found && (slot = table_next(&drain->pending, &cursor));) {
        const struct pending *pending = table_pointer(slot->value);
        const struct process *process = pending->is_early && pending->source == SOURCE_BLOCKED
                                            ? processes_find(&drain->processes, (pid_t)pending->pid)
                                            : NULL;
        if (process && vms_of(process)->count)
            return true;
    }
    return false;
}

void pending_flush(struct drain *drain, uint64_t now, uint64_t doubtful)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&drain->pending, &cursor));) {
        struct pending *pending = table_pointer(slot->value);
        if (pending->source == SOURCE_BLOCKED && pending->start <= doubtful)
            give_up(drain, pending, LOSS_UNFINISHED);
        else if (pending->source == SOURCE_BLOCKED)
            deliver(drain, pending, now);
    }
}

void pending_drop(struct drain *drain)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&drain->pending, &cursor));) {
        give_up(drain, table_pointer(slot->value), LOSS_UNFINISHED);
        free(table_pointer(slot->value));
    }
    table_clear(&drain->pending);
    table_clear(&drain->wakers);
    drain->displaced.count = 0;
}

void pending_move(struct drain *drain, struct totals *next)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&drain->pending, &cursor));) {
        struct pending *pending = table_pointer(slot->value);
        uint32_t row =
            pending->row == STORE_FAILED ? STORE_FAILED : totals_adopt(next, drain->totals, pending->row);
        if (row == STORE_FAILED)
            give_up(drain, pending, LOSS_MEMORY);
        pending->row = row;
    }
    cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&drain->wakers, &cursor));) {
        uint32_t row = (uint32_t)(slot->value >> 32);
        row = row ? 1 + totals_adopt(next, drain->totals, row - 1) : 0;
        slot->value = row ? (uint64_t)row << 32 | (uint32_t)slot->value : 1;
    }
}
