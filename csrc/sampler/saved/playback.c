#include "sampler/saved/playback.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "process/tasks.h"
#include "sampler/resolve.h"

#define MAX_MAPPINGS (1 << 17) /* twice what the kernel allows a process by default */
#define MAX_INHERITED (1 << 24)
#define MISC_FILTERED (1 << 15) /* these "lost" samples were dropped by perf's own filter */

struct cue {
    uint64_t time, order;
    struct cursor record;
};

struct playback *playback_new(void)
{
    static const struct session_options options = {.depth = MAX_USER_FRAMES};
    struct playback *playback = calloc(1, sizeof *playback);
    if (playback && !drain_init(&playback->drain, &options)) {
        playback_free(playback);
        return NULL;
    }
    return playback;
}

void playback_free(struct playback *playback)
{
    if (!playback)
        return;
    drain_free(&playback->drain);
    saved_files_free(&playback->files);
    table_clear(&playback->events.by_id);
    table_clear(&playback->last_counts);
    free(playback->events.list.items);
    free(playback->cues.items);
    free(playback);
}

static int damaged(struct error *error, const char *what)
{
    return error_set(error, EINVAL, "it is damaged: %s", what);
}

static int note_file(struct playback *playback, const struct saved_record *record, struct error *error)
{
    struct saved_mapping mapping;
    if (!saved_mapping_decode(record, &mapping))
        return damaged(error, "the record of a mapping is too short");
    bool has_file = mapping.kind == SAVED_FILE || mapping.kind == SAVED_KERNEL;
    return has_file && !saved_files_get(&playback->files, &mapping) ? error_no_memory(error) : 0;
}

static void count_losses(struct playback *playback, struct saved_record record)
{
    if (record.header.type == PERF_RECORD_LOST) {
        cursor_take(&record.body, 8); /* the id */
        playback->lost_records += cursor_unsigned(&record.body, 8);
    } else if (record.header.type == PERF_RECORD_LOST_SAMPLES && !(record.header.misc & MISC_FILTERED)) {
        playback->lost_samples += cursor_unsigned(&record.body, 8);
    } else if (record.header.type == PERF_RECORD_THROTTLE) {
        playback->throttles++;
    }
}

int playback_add(struct playback *playback, struct cursor in, struct error *error)
{
    uint64_t time = 0; /* a record that has none stays after the one before it */
    struct saved_record record;
    for (struct cursor at = in; saved_next(&in, &record) == SAVED_RECORD; at = in) {
        uint32_t type = record.header.type;
        bool is_mapping = type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2;
        count_losses(playback, record);
        if (!is_mapping && type != PERF_RECORD_SAMPLE && type != PERF_RECORD_COMM && type != PERF_RECORD_FORK)
            continue;
        if (is_mapping && note_file(playback, &record, error) < 0)
            return -1;
        const struct saved_event *event = saved_event_of(&playback->events, &record);
        if (event)
            saved_time(event, &record, &time);
        if (!vector_push(&playback->cues, (struct cue){time, playback->cues.count, at}))
            return error_no_memory(error);
    }
    return 0;
}

static int compare_cues(const void *left, const void *right)
{
    const struct cue *a = left, *b = right;
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time)
                              : (a->order > b->order) - (a->order < b->order);
}

static ssize_t read_nothing(void *source, uint64_t address, void *buffer, size_t size)
{
    (void)source, (void)address, (void)buffer, (void)size;
    errno = ESRCH;
    return -1;
}

/* It comes with all that would otherwise be sought in /proc. The path of its generated code is its pid. */
static struct process *process_of(struct playback *playback, pid_t pid)
{
    struct processes *processes = &playback->drain.processes;
    struct process *process = processes_find(processes, pid);
    if (!process && !(process = processes_add(processes, pid)))
        return NULL;
    if (!process->generated) {
        char path[16];
        snprintf(path, sizeof path, "%d", pid);
        process->generated = image_new(IMAGE_GENERATED, path);
        process->reader.read = read_nothing;
    }
    return process->generated ? process : NULL;
}

static int play_mapping(struct playback *playback, const struct saved_record *record, struct error *error)
{
    struct saved_mapping mapping;
    if (!saved_mapping_decode(record, &mapping) || mapping.kind == SAVED_DATA || mapping.kind == SAVED_KERNEL)
        return 0;
    struct process *process = process_of(playback, mapping.pid);
    struct saved_file *file = mapping.kind == SAVED_FILE ? saved_files_get(&playback->files, &mapping) : NULL;
    if (!process || (mapping.kind == SAVED_FILE && !file))
        return error_no_memory(error);
    if (process->mappings.count >= MAX_MAPPINGS)
        return error_set(error, EFBIG, "a process has more than the limit of %d mappings", MAX_MAPPINGS);
    process_map_image(process, &mapping.mapped, file ? file->image : NULL);
    return 0;
}

static int play_name(struct playback *playback, struct saved_record record, struct error *error)
{
    struct cursor *in = &record.body;
    pid_t pid = (pid_t)cursor_signed(in, 4), tid = (pid_t)cursor_signed(in, 4);
    if (!memchr(in->at, 0, (size_t)(in->end - in->at)))
        return damaged(error, "the record of a thread's name is too short");
    if (record.header.misc & PERF_RECORD_MISC_COMM_EXEC)
        processes_exec(&playback->drain.processes, pid);
    struct process *process = process_of(playback, pid);
    struct thread *thread = process ? process_thread(process, tid) : NULL;
    if (!thread)
        return error_no_memory(error);
    strncpy(thread->comm, (const char *)in->at, COMM_SIZE - 1);
    return 0;
}

/* An exit changes nothing: samples may follow it, and whatever gets the id next starts with a fork. */
static int play_fork(struct playback *playback, struct saved_record record, struct error *error)
{
    struct cursor *in = &record.body;
    pid_t pid = (pid_t)cursor_signed(in, 4), parent = (pid_t)cursor_signed(in, 4);
    pid_t tid = (pid_t)cursor_signed(in, 4), parent_tid = (pid_t)cursor_signed(in, 4);
    if (in->failed)
        return damaged(error, "the record of a fork is too short");
    /* perf makes these up for what was already running, whose mappings are no longer its parent's. */
    if (record.header.misc & PERF_RECORD_MISC_FORK_EXEC)
        return 0;
    const struct process *from = process_of(playback, parent);
    if (!from || !process_of(playback, pid))
        return error_no_memory(error);
    if (pid == tid && (playback->inherited += from->mappings.count) > MAX_INHERITED)
        return error_set(error, EFBIG, "its forks copy more than the limit of %d mappings", MAX_INHERITED);
    processes_fork(&playback->drain.processes, parent, parent_tid, pid, tid);
    return 0;
}

/* Returns 1 if the sample stands for itself, and 0 if its counts do. */
static int play_sample(struct playback *playback, const struct saved_record *record, struct error *error)
{
    struct saved_sample *sample = &playback->sample;
    struct drain *drain = &playback->drain;
    const struct saved_event *event = saved_event_of(&playback->events, record);
    if (!event)
        return damaged(error, "a sample is of no event that the header lists");
    if (!saved_decode(event, record->body, sample) ||
        !saved_stack_read(&playback->stack, event, sample, record->header.misc))
        return damaged(error, "a sample is too short for its event's fields");
    struct process *process = process_of(playback, (pid_t)sample->pid);
    if (!process)
        return error_no_memory(error);
    struct raw_sample *raw = &playback->stack.raw;
    /* In the middle of exec the registers are of an address space that is gone. */
    if (raw->head.status == STATUS_WALKING && raw->head.kernel_count && !raw->stack.parts[0].size &&
        !process_mapping_at(process, raw->state.regs[UW_PC]))
        raw->head.status = STATUS_COMPLETE;
    if (raw->head.status == STATUS_WALKING)
        unwinder_finish(&drain->unwinder, process, raw);
    struct resolved resolved = resolve_stack(drain, process, raw);
    struct labels labels = {.pid = sample->pid, .tid = sample->tid, .status = resolved.status};
    const struct thread *thread = table_pointer(table_get(&process->threads, (uint64_t)(pid_t)sample->tid));
    if (thread)
        memcpy(labels.comm, thread->comm, COMM_SIZE);
    uint32_t row = totals_row(drain->totals, &labels, resolved.stack);
    if (row == STORE_FAILED)
        return error_set(error, ENOMEM,
                         "its stacks need more memory than there is, or than the limit of %u calls",
                         STORE_MAX_STACKS);
    playback->current = (struct played){event, sample->time, sample->period, sample->cpu, row};
    return !(event->fields & PERF_SAMPLE_READ);
}

/* The weight of a count is what it has grown by. */
static int play_count(struct playback *playback, struct played *played, struct error *error)
{
    const struct saved_event *leader = playback->current.event;
    uint64_t id, value;
    while (leader && saved_next_count(leader, &playback->sample.counts, &id, &value)) {
        uint64_t key = hash_mix(hash_mix(1, id), leader->is_inherited ? playback->sample.tid : 0);
        uint64_t last = table_get(&playback->last_counts, key);
        if (value <= last)
            continue;
        if (!table_put(&playback->last_counts, key, value))
            return error_no_memory(error);
        *played = playback->current;
        played->weight = value - last;
        played->event = saved_event_by_id(&playback->events, id);
        return played->event ? 1 : damaged(error, "a count is of no event that the header lists");
    }
    return 0;
}

static int play(struct playback *playback, struct cursor in, struct error *error)
{
    struct saved_record record;
    if (saved_next(&in, &record) != SAVED_RECORD)
        return 0;
    switch (record.header.type) {
    case PERF_RECORD_SAMPLE:
        return play_sample(playback, &record, error);
    case PERF_RECORD_COMM:
        return play_name(playback, record, error);
    case PERF_RECORD_FORK:
        return play_fork(playback, record, error);
    default:
        return play_mapping(playback, &record, error);
    }
}

int playback_next(struct playback *playback, struct played *played, struct error *error)
{
    if (!playback->next && playback->cues.count)
        qsort(playback->cues.items, playback->cues.count, sizeof(struct cue), compare_cues);
    for (;;) {
        int result = play_count(playback, played, error);
        if (result || playback->next == playback->cues.count)
            return result;
        if ((result = play(playback, playback->cues.items[playback->next++].record, error))) {
            *played = playback->current;
            return result;
        }
    }
}
