#include "sampler/engine.h"

#include <stdlib.h>

#include "base/hash.h"
#include "sampler/lua_frames.h"
#include "sampler/resolve.h"
#include "sampler/spans.h"
#include "symbolize/jit.h"

#define SPARE_HASHES 4096
#define MAX_NEW_FILES 256

static void on_space_end(void *context, struct process *process)
{
    struct engine *engine = context;
    if (engine->forget && process->space)
        engine->forget(engine->context, process);
}

static void note_file(struct engine *engine, struct object *object)
{
    uint64_t key = hash_bytes(0, &object->identity, sizeof object->identity);
    if (!object->is_vdso && !table_get(&engine->files_told, key) && engine->new_files.count < MAX_NEW_FILES &&
        table_put(&engine->files_told, key, 1) && vector_push(&engine->new_files, object))
        object_ref(object);
}

static void on_mapped(void *context, struct process *process, const struct mapped *mapped,
                      struct image *image)
{
    struct engine *engine = context;
    if (engine->options->probes && !engine->options->wide && image && image->rules.object)
        note_file(engine, image->rules.object);
    const char *name = basename(mapped->path);
    bool is_dump = strncmp(name, "jit-", 4) == 0 && strstr(name, ".dump");
    /* Now, while the process is there to be asked where it keeps its names. */
    struct image *generated = !image || is_dump ? generated_image(process) : NULL;
    if (generated && is_dump)
        jit_source_add_dump(generated->names, mapped->path);
}

bool engine_init(struct engine *engine, const struct session_options *options)
{
    engine->options = options;
    engine->kernel_log = kernel_log_ref(options->kernel_log);
    engine->runtime.mode = (enum lua_frames)options->lua;
    engine->processes.observer = (struct process_observer){engine, on_space_end, on_mapped};
    engine->ledger = ledger_new();
    return engine->ledger && walker_init(&engine->walker, options->depth, options->frame_pointers);
}

void engine_free(struct engine *engine)
{
    engine->forget = NULL;
    spans_drop(engine);
    processes_free(&engine->processes);
    runtime_free(&engine->runtime);
    walker_free(&engine->walker);
    ledger_unref(engine->ledger);
    kernel_log_unref(engine->kernel_log);
    marks_free(&engine->marks);
    table_clear(&engine->seen);
    free(engine->streams.items);
    free(engine->displaced.items);
    while (engine->new_files.count)
        object_unref(engine->new_files.items[--engine->new_files.count]);
    free(engine->new_files.items);
    table_clear(&engine->files_told);
}

static struct cpu_stream *stream_of(struct engine *engine, unsigned cpu)
{
    while (engine->streams.count <= cpu) {
        if (!vector_push(&engine->streams, (struct cpu_stream){0}))
            return NULL;
    }
    return &engine->streams.items[cpu];
}

void engine_note_gap(struct engine *engine, unsigned cpu, uint32_t lost)
{
    struct cpu_stream *stream = stream_of(engine, cpu);
    if (stream) {
        stream->sequence += lost;
        stream->gap += lost;
    }
}

static bool enqueue(struct engine *engine, struct moment moment, const struct call *call)
{
    struct queue *queue = &engine->ledger->queue;
    struct cpu_stream *stream = stream_of(engine, moment.cpu);
    if (!stream || queue->samples.count >= engine->options->queue ||
        !vector_reserve(&queue->samples, queue->samples.count + 1) ||
        (call && !vector_push(&queue->calls, *call))) {
        engine_note_gap(engine, moment.cpu, 1);
        return false;
    }
    queue->samples.items[queue->samples.count++] =
        (struct queued){moment, ++stream->sequence, stream->gap, call != NULL};
    stream->gap = 0;
    return true;
}

void engine_deliver(struct engine *engine, struct moment moment, enum walk_status status,
                    const struct call *call)
{
    const struct session_options *options = engine->options;
    struct ledger *ledger = engine->ledger;
    struct session_counts *counts = &engine->counts;
    pthread_mutex_lock(&ledger->lock);
    bool missed = options->queue && !enqueue(engine, moment, call);
    /* A script that only asks for totals loses nothing by a full queue. */
    if (missed && (ledger->is_read || !options->totals)) {
        counts->lost[LOSS_QUEUE]++;
    } else {
        counts->unqueued += missed;
        counts->samples++;
        counts->status[status]++;
        counts->weight += call ? 0 : moment.weight;
        ledger->rows.items[moment.row].weight += moment.weight;
        ledger->rows.items[moment.row].count++;
        if (options->timeline && ledger->timeline.count < MAX_TIMELINE)
            (void)vector_push(&ledger->timeline, moment);
    }
    pthread_mutex_unlock(&ledger->lock);
}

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

static uint32_t find_row(struct engine *engine, struct process *process, struct raw_sample *sample)
{
    struct sample_record *head = &sample->head;
    struct labels labels = {head->cgroup, head->process.pid, head->tid,       head->uid, 0,  head->source,
                            head->status, head->task_state,  head->in_kernel, 0,         {0}};
    memcpy(labels.comm, head->comm, COMM_SIZE - 1);
    labels.tag = marks_tag(&engine->marks, head->tid, head->time);

    uint64_t hash = hash_bytes(process->version << 32 ^ head->space, &labels, sizeof labels);
    hash = hash_words(hash + sample->walked, sample->user, head->user_count);
    if (head->kernel_count)
        hash = hash_words(hash, sample->kernel, head->kernel_count);
    if (head->runtime_count)
        hash = hash_words(hash, sample->runtime, head->runtime_count);
    uint64_t seen = table_get(&engine->seen, hash);
    if (seen) {
        head->status = (__u8)seen;
        return (uint32_t)(seen >> 8) - 1;
    }
    pthread_mutex_lock(&engine->ledger->lock);
    struct resolved resolved = resolve_stack(engine, process, sample);
    head->status = labels.status = resolved.status;
    labels.lua_vm = resolved.lua_vm;
    uint32_t row = ledger_row(engine->ledger, &labels, resolved.stack);
    pthread_mutex_unlock(&engine->ledger->lock);
    /* Each change of a process's mappings gives its rows new hashes, and the old ones must not pile up. */
    if (engine->seen.count > 2 * engine->ledger->rows.count + SPARE_HASHES)
        table_clear(&engine->seen);
    if (row != STORE_FAILED && !resolved.can_change)
        table_put(&engine->seen, hash, (uint64_t)(row + 1) << 8 | resolved.status);
    return row;
}

void engine_take(struct engine *engine, struct process *process, struct raw_sample *sample)
{
    struct sample_record *head = &sample->head;
    struct cpu_stream *stream = stream_of(engine, head->cpu);
    if (!process || !stream) {
        engine->counts.lost[LOSS_MEMORY]++;
        return;
    }
    if ((int32_t)(head->lost - stream->kernel_lost) > 0) {
        engine_note_gap(engine, head->cpu, head->lost - stream->kernel_lost);
        stream->kernel_lost = head->lost;
    }
    /* Another session's drain thread is no more the script's own work than ours is. */
    if (process->awaits_exec ||
        (process->pid == engine->own_pid && !memcmp(head->comm, DRAIN_NAME, sizeof DRAIN_NAME))) {
        engine->skipped++;
        return;
    }
    sample->is_read_late = false;
    if (head->status == STATUS_WALKING) {
        engine->counts.copied++;
        lua_frames_finish_walk(engine, process, sample);
    }
    struct moment moment = {head->time, head->weight, find_row(engine, process, sample), head->cpu};
    struct call call = {0};
    if (head->argument_count)
        memcpy(call.arguments, sample->arguments, sizeof call.arguments);
    if (moment.row == STORE_FAILED)
        engine->counts.lost[LOSS_MEMORY]++;
    else if (head->kind == RECORD_SPAN_START)
        spans_start(engine, sample, moment.row, &call);
    else
        engine_deliver(engine, moment, head->status, head->argument_count ? &call : NULL);
}

bool engine_cut(struct engine *engine)
{
    struct ledger *earlier = engine->ledger, *ledger = ledger_new();
    if (!ledger)
        return false;
    pthread_mutex_lock(&earlier->lock);
    ledger->is_read = earlier->is_read;
    spans_move(engine, ledger);
    pthread_mutex_unlock(&earlier->lock);
    engine->ledger = ledger;
    ledger_unref(earlier);
    table_clear(&engine->seen);
    return true;
}
