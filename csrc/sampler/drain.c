#include "sampler/drain.h"

#include <stdlib.h>

#include "base/hash.h"
#include "symbolize/jit.h"

#define MAX_NEW_FILES 256
#define MAX_QUEUED_WORDS (1 << 25) /* of values */

static void release_jit_source(void *source)
{
    jit_source_free(source);
}

struct image *generated_image(struct process *process)
{
    if (!process->generated && (process->generated = image_new(IMAGE_GENERATED, "[jit]"))) {
        process->generated->names = jit_source_new(process->pid);
        process->generated->release_names = release_jit_source;
    }
    return process->generated;
}

static void on_space_end(void *context, struct process *process)
{
    struct drain *drain = context;
    vms_doubt(process);
    if (drain->forget && process->space)
        drain->forget(drain->context, process);
}

static void note_file(struct drain *drain, struct object *object)
{
    uint64_t key = hash_bytes(0, &object->identity, sizeof object->identity);
    if (!object->is_vdso && !table_get(&drain->files_told, key) && drain->new_files.count < MAX_NEW_FILES &&
        table_put(&drain->files_told, key, 1) && vector_push(&drain->new_files, object))
        object_ref(object);
}

/* Most of a whole machine's files are never sampled, so there each waits for its first sample. */
static void look_for_vm(struct drain *drain, struct process *process, struct image *image)
{
    if ((findings_of(image) || !drain->options->wide) && vms_know(&drain->vms, image) && findings_of(image) &&
        findings_of(image)->has_vm) {
        vms_doubt(process);
        vms_update(&drain->vms, process);
    }
}

static void on_mapped(void *context, struct process *process, const struct mapped *mapped,
                      struct image *image)
{
    struct drain *drain = context;
    const struct mapping *mapping = process_mapping_at(process, mapped->start);
    drain->has_replaced_code |= mapping && mapping->since;
    drain->novelties += !image || !image->is_familiar;
    if (image)
        image->is_familiar = image->kind == IMAGE_ELF || !mapped->inode;
    if (drain->options->probes && !drain->options->wide && image && image->rules.object)
        note_file(drain, image->rules.object);
    if (drain->options->runtime && image)
        look_for_vm(drain, process, image);
    const char *name = basename(mapped->path);
    bool is_dump = strncmp(name, "jit-", 4) == 0 && strstr(name, ".dump");
    /* Now, while the process is there to be asked where it keeps its names. */
    struct image *generated = !image || is_dump ? generated_image(process) : NULL;
    if (generated && is_dump)
        jit_source_add_dump(generated->names, mapped->path);
}

bool drain_init(struct drain *drain, const struct session_options *options)
{
    drain->options = options;
    drain->kernel_log = kernel_log_ref(options->kernel_log);
    if (options->scopes)
        *options->scopes = &drain->scopes;
    drain->processes.observer = (struct process_observer){drain, on_space_end, on_mapped};
    drain->processes.keeps_regions = options->with_address;
    drain->totals = totals_new();
    drain->regex = image_ref(functions_get(&drain->functions, "jit", "[regular expression]", ""));
    return drain->totals && drain->regex &&
           unwinder_init(&drain->unwinder, options->depth, options->frame_pointers);
}

void drain_free(struct drain *drain)
{
    drain->forget = NULL;
    detector_stop(&drain->vms.detector);
    processes_free(&drain->processes);
    vms_free(&drain->vms);
    image_unref(drain->regex);
    functions_free(&drain->functions);
    unwinder_free(&drain->unwinder);
    totals_unref(drain->totals);
    kernel_log_unref(drain->kernel_log);
    scopes_free(&drain->scopes);
    table_clear(&drain->seen);
    table_clear(&drain->label_values);
    table_clear(&drain->label_counts);
    free(drain->scope_bodies.items);
    free(drain->streams.items);
    free(drain->displaced.items);
    while (drain->new_files.count)
        object_unref(drain->new_files.items[--drain->new_files.count]);
    free(drain->new_files.items);
    table_clear(&drain->files_told);
}

struct cpu_stream *drain_stream(struct drain *drain, unsigned cpu)
{
    while (drain->streams.count <= cpu) {
        if (!vector_push(&drain->streams, (struct cpu_stream){0}))
            return NULL;
    }
    return &drain->streams.items[cpu];
}

void drain_note_gap(struct drain *drain, unsigned cpu, uint32_t lost)
{
    struct cpu_stream *stream = drain_stream(drain, cpu);
    if (stream) {
        stream->sequence += lost;
        stream->gap += lost;
    }
}

static bool enqueue(struct drain *drain, struct moment moment, const struct call *call, struct values values)
{
    struct queue *queue = &drain->totals->queue;
    struct cpu_stream *stream = drain_stream(drain, moment.cpu);
    if (!stream || queue->samples.count >= drain->options->queue ||
        !vector_reserve(&queue->samples, queue->samples.count + 1) ||
        queue->values.count > MAX_QUEUED_WORDS ||
        !vector_reserve(&queue->values, queue->values.count + values.count) ||
        (call && !vector_push(&queue->calls, *call))) {
        drain_note_gap(drain, moment.cpu, 1);
        return false;
    }
    if (values.count)
        memcpy(queue->values.items + queue->values.count, values.words, 8 * values.count);
    queue->values.count += values.count;
    queue->samples.items[queue->samples.count++] =
        (struct queued){moment, ++stream->sequence, stream->gap, (uint32_t)values.count, call != NULL};
    stream->gap = 0;
    return true;
}

void drain_deliver(struct drain *drain, struct moment moment, enum walk_status status,
                   const struct call *call, struct values values)
{
    const struct session_options *options = drain->options;
    struct totals *totals = drain->totals;
    struct session_counts *counts = &drain->counts;
    pthread_mutex_lock(&totals->lock);
    bool missed = options->queue && !enqueue(drain, moment, call, values);
    /* A script that only asks for totals loses nothing by a full queue. */
    if (missed && (totals->is_read || !options->keep)) {
        counts->lost[LOSS_QUEUE]++;
    } else {
        counts->unqueued += missed;
        counts->samples++;
        counts->status[status]++;
        bool is_first = !call && !totals->labels.items[totals->rows.items[moment.row].labels].event;
        counts->weight += is_first ? moment.weight : 0;
        totals->rows.items[moment.row].weight += moment.weight;
        totals->rows.items[moment.row].count++;
        if (options->timeline && totals->timeline.count < MAX_TIMELINE)
            (void)vector_push(&totals->timeline, moment);
    }
    pthread_mutex_unlock(&totals->lock);
}

void drain_cut(struct drain *drain, struct totals *next)
{
    pthread_mutex_lock(&drain->totals->lock);
    next->is_read = drain->totals->is_read;
    pthread_mutex_unlock(&drain->totals->lock);
    totals_unref(drain->totals);
    drain->totals = next;
    table_clear(&drain->label_values);
    table_clear(&drain->label_counts);
    table_clear(&drain->seen);
}
