#include "sampler/intake.h"

#include <unistd.h>

#include "base/hash.h"
#include "base/thread.h"
#include "process/tasks.h"
#include "runtime/frames.h"
#include "sampler/pending.h"
#include "sampler/resolve.h"
#include "sampler/values/labels.h"
#include "sampler/values/settle.h"

#define SPARE_HASHES 4096

/* Two lanes, since each multiplication has to wait for the one before it. */
static uint64_t hash_words(uint64_t hash, const __u64 *words, size_t count)
{
    uint64_t other = hash + count;
    for (; count >= 2; count -= 2, words += 2) {
        hash = hash_mix(hash, words[0]);
        other = hash_mix(other, words[1]);
    }
    return hash_mix(hash_mix(hash, count ? words[0] : 0), other);
}

/* The label scopes of a sample's thread and then of its coroutines. Returns how many there are. */
static size_t find_scopes(struct drain *drain, const struct process *process, const struct raw_sample *sample,
                          uint32_t found[1 + MAX_SCOPED_COROUTINES])
{
    const struct sample_record *head = &sample->head;
    found[0] = scopes_at(&drain->scopes, head->tid, head->time);
    size_t own = found[0] != 0;
    /* A forked child has coroutines at the same addresses. */
    if (drain->scopes.by_owner.count == own || process->pid != getpid())
        return own;
    uint64_t coroutines[MAX_SCOPED_COROUTINES];
    struct sections_seen sections = {sample->runtime, head->runtime_count, sample->is_read_late};
    size_t count =
        sections.count ? frames_coroutines(process, sections, coroutines, MAX_SCOPED_COROUTINES) : 0;
    return own + scopes_of_coroutines(&drain->scopes, head->tid, coroutines, count, found + own);
}

static struct labels labels_of(const struct sample_record *head)
{
    struct labels labels = {.cgroup = head->cgroup,
                            .pid = head->process.pid,
                            .tid = head->tid,
                            .uid = head->uid,
                            .source = head->source,
                            .status = head->status,
                            .task_state = head->source == SOURCE_BLOCKED ? head->task_state : 0,
                            .event = head->source == SOURCE_EVENT ? head->event : 0,
                            .in_kernel = head->in_kernel};
    memcpy(labels.comm, head->comm, COMM_SIZE - 1);
    return labels;
}

static uint32_t find_row(struct drain *drain, struct process *process, struct raw_sample *sample)
{
    struct sample_record *head = &sample->head;
    struct labels labels = labels_of(head);
    uint32_t scopes[1 + MAX_SCOPED_COROUTINES];
    size_t scope_count = find_scopes(drain, process, sample, scopes);

    uint64_t hash = hash_bytes(process->version << 32 ^ head->space, &labels, sizeof labels);
    for (size_t i = 0; i < scope_count; i++)
        hash = hash_mix(hash, scopes[i]);
    hash = hash_words(hash + sample->walked + (sample->precise << 12), sample->user, head->user_count);
    if (head->kernel_count)
        hash = hash_words(hash, sample->kernel, head->kernel_count);
    if (head->runtime_count)
        hash = hash_words(hash, sample->runtime, head->runtime_count);
    uint64_t seen = table_get(&drain->seen, hash);
    if (seen) {
        head->status = (__u8)seen;
        return (uint32_t)(seen >> 8) - 1;
    }
    if (drain->options->runtime)
        vms_notice(&drain->vms, process, sample->user, head->user_count);
    pthread_mutex_lock(&drain->totals->lock);
    struct resolved resolved = resolve_stack(drain, process, sample);
    head->status = labels.status = resolved.status;
    labels.runtime = resolved.runtime;
    labels.instance = resolved.instance;
    labels.vm_state = resolved.vm_state;
    labels.unit = resolved.unit;
    for (size_t i = 0; i < scope_count; i++)
        labels.scopes =
            totals_push(drain->totals, labels.scopes, (struct store_frame){NULL, scopes[i], FRAME_SCOPE});
    sample->is_early = resolved.is_early;
    uint32_t row = totals_row(drain->totals, &labels, resolved.stack);
    pthread_mutex_unlock(&drain->totals->lock);
    /* Each change of a process's mappings gives its rows new hashes, and the old ones must not pile up. */
    if (drain->seen.count > 2 * drain->totals->rows.count + SPARE_HASHES)
        table_clear(&drain->seen);
    if (row != STORE_FAILED && !resolved.can_change)
        table_put(&drain->seen, hash, (uint64_t)(row + 1) << 8 | resolved.status);
    return row;
}

static bool step_through_vm(struct unwinder *unwinder, struct process *process, struct raw_sample *sample)
{
    struct drain *drain = (struct drain *)((char *)unwinder - offsetof(struct drain, unwinder));
    struct stepping *stepping = &drain->stepping;
    struct sample_record *head = &sample->head;
    stepping->state = &sample->state;
    stepping->stack = &sample->stack;
    stepping->time = head->time;
    stepping->frames = unwinder->frames;
    stepping->stack_pointers = unwinder->stack_pointers;
    stepping->count = head->user_count;
    stepping->depth = unwinder->depth;
    vms_update(&drain->vms, process);
    if (!frames_step(&drain->vms, process,
                     (struct sections_seen){sample->runtime, head->runtime_count, false}, stepping))
        return false;
    head->user_count = (__u16)stepping->count;
    head->status = stepping->status;
    return true;
}

static void finish_walk(struct drain *drain, struct process *process, struct raw_sample *sample,
                        bool is_still)
{
    struct sample_record *head = &sample->head;
    struct unwind_state first = sample->state;
    size_t walked = head->user_count;
    drain->stepping.word_count = drain->stepping.vm = 0;
    drain->stepping.is_still = is_still;
    drain->unwinder.step = drain->options->runtime ? step_through_vm : NULL;
    unwinder_finish(&drain->unwinder, process, sample);
    drain->unwinder.step = NULL;
    if (!drain->options->runtime)
        return;
    vms_notice(&drain->vms, process, sample->user, head->user_count);
    if (!vms_of(process)->count)
        return;
    struct thread_view thread = {&process->reader,
                                 first.regs,
                                 &sample->stack,
                                 sample->user + walked,
                                 drain->unwinder.stack_pointers + walked,
                                 head->user_count - walked,
                                 is_still && head->status != STATUS_COMPLETE};
    /* By now another function may have the sampled one's address, so ticks wait for BPF, which is exact. */
    bool is_soon_exact = drain->options->backend == BACKEND_BPF && head->source == SOURCE_EVENT;
    if (is_still) {
        sample->runtime = drain->late_sections;
        head->runtime_count = (__u16)frames_walk(&drain->vms, process, &thread, drain->late_sections);
    } else if (!head->runtime_count && !walked && !is_soon_exact) {
        sample->runtime = drain->late_sections;
        head->runtime_count = (__u16)frames_read_late(&drain->vms, process, &thread,
                                                      head->source == SOURCE_BLOCKED, drain->late_sections);
        sample->is_read_late = head->runtime_count;
    }
    struct restart restart = {.state = &sample->state};
    struct sections_seen sections = {sample->runtime, head->runtime_count, false};
    for (int i = 0; i < MAX_MENDS && frames_mend(process, sections, &thread, &restart); i++) {
        head->user_count = (__u16)(walked + restart.kept);
        unwinder_finish(&drain->unwinder, process, sample);
        thread.count = head->user_count - walked;
    }
    if (drain->stepping.word_count) {
        head->runtime_count = (__u16)frames_join_stepped(&drain->stepping, sections, drain->joined_sections);
        sample->runtime = drain->joined_sections;
    }
}

void intake_walk_still(struct drain *drain, struct process *process, struct raw_sample *sample)
{
    finish_walk(drain, process, sample, true);
}

uint32_t intake_row(struct drain *drain, struct process *process, struct raw_sample *sample)
{
    process->has_samples = true;
    sample->is_read_late = sample->is_early = false;
    if (sample->head.status == STATUS_WALKING) {
        drain->counts.copied++;
        finish_walk(drain, process, sample, false);
    }
    return find_row(drain, process, sample);
}

void intake_sample(struct drain *drain, struct process *process, struct raw_sample *sample)
{
    struct sample_record *head = &sample->head;
    struct cpu_stream *stream = drain_stream(drain, head->cpu);
    if (!process || !stream) {
        drain->counts.lost[LOSS_MEMORY]++;
        return;
    }
    if ((int32_t)(head->lost - stream->kernel_lost) > 0) {
        drain_note_gap(drain, head->cpu, head->lost - stream->kernel_lost);
        stream->kernel_lost = head->lost;
    }
    /* Another session's drain thread is no more the script's own work than ours is. */
    if (process->awaits_exec ||
        (process->pid == drain->own_pid && !memcmp(head->comm, OWN_THREAD_NAME, sizeof OWN_THREAD_NAME))) {
        drain->skipped++;
        return;
    }
    struct moment moment = {head->time, head->weight, intake_row(drain, process, sample), head->cpu};
    struct values values = sample->values;
    if (values.count) {
        values = values_settle(drain, process, sample, values);
        moment.row = values_label(drain, moment.row, values);
    }
    struct call call = {0};
    if (head->source >= SOURCE_PROBE)
        memcpy(call.arguments, sample->arguments, sizeof call.arguments);
    if (moment.row == STORE_FAILED)
        drain->counts.lost[LOSS_MEMORY]++;
    else if (head->kind == RECORD_WAKER)
        pending_note_waker(drain, sample, moment.row);
    else if (head->kind == RECORD_START)
        pending_start(drain, sample, moment.row, &call, values);
    else
        drain_deliver(drain, moment, head->status, head->source >= SOURCE_PROBE ? &call : NULL, values);
}

void intake_record(struct drain *drain, struct raw_sample *sample)
{
    const struct sample_record *head = &sample->head;
    if (head->kind != RECORD_WAKER || head->user_count || head->status == STATUS_WALKING) {
        intake_sample(drain, processes_get(&drain->processes, (pid_t)head->process.pid), sample);
        return;
    }
    /* It may be any process, of which nothing is to be read. */
    struct labels labels = labels_of(head);
    pthread_mutex_lock(&drain->totals->lock);
    uint32_t row =
        totals_row(drain->totals, &labels, resolve_kernel_frames(drain->totals, STORE_EMPTY_STACK, sample));
    pthread_mutex_unlock(&drain->totals->lock);
    pending_note_waker(drain, sample, row);
}
