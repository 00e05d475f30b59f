#include "sampler/allocations/allocations.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "process/tasks.h"
#include "sampler/allocations/entries.h"
#include "sampler/allocations/lessons.h"

#define WORDS_IN_A_TURN 1024 /* so that a thread that is waiting for rules has them soon */
#define AGE_NS 250000000
#define SHARED_MEMORY "/dev/zero (deleted)"
#define WHOLE_COLLECTION 2 /* the second argument of the function that has ROLE_COLLECT */

/* A process's channel, until it ends or runs another program. */
struct member {
    struct entries entries;
    struct lessons lessons;
    uint64_t address; /* at which the process has it */
    uint64_t marked,
        settled; /* the ring's end after the last pass over the kernel's records, and the one before */
};

struct allocations {
    struct drain *drain;
    bool enabled;
    struct table members; /* by pid */
    struct table ledgers; /* likewise; one outlasts an exec */
    VECTOR(struct ledger *) all_ledgers;
    struct table calls;     /* by thread and role: the ledger of a call that has yet to end */
    struct table unreached; /* a set of pids */
};

/* NULL if all blocks count, or memory has run out. */
static struct ledger *ledger_of(struct allocations *all, pid_t pid)
{
    enum counted_blocks counted = all->drain->options->blocks;
    struct ledger *ledger = table_pointer(table_get(&all->ledgers, (uint64_t)pid));
    if (ledger || counted == BLOCKS_ALL || !(ledger = calloc(1, sizeof *ledger)))
        return ledger;
    if (!vector_push(&all->all_ledgers, ledger)) {
        free(ledger);
        return NULL;
    }
    ledger->is_for_peak = counted == BLOCKS_AT_PEAK;
    ledger->collections.is_seen_whole = true;
    return table_put(&all->ledgers, (uint64_t)pid, (uintptr_t)ledger) ? ledger : NULL;
}

/* A target must not get prof to write to any file that it can read, so this is checked before it is opened.
 */
static struct channel *map_channel(pid_t thread, uint64_t address)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), size = (sizeof(struct channel) + page - 1) / page * page;
    char path[96], name[sizeof SHARED_MEMORY] = "";
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/map_files/%llx-%llx", thread, (__u64)address,
             (__u64)(address + size));
    int place = open(path, O_PATH | O_CLOEXEC), fd = -1;
    snprintf(path, sizeof path, "/proc/thread-self/fd/%d", place);
    if (readlink(path, name, sizeof name) == sizeof name - 1 && strcmp(name, SHARED_MEMORY) == 0 &&
        fstat(place, &status) == 0 && S_ISREG(status.st_mode) && (uint64_t)status.st_size == size)
        fd = open(path, O_RDWR | O_CLOEXEC);
    void *channel = mmap(NULL, sizeof(struct channel), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    file_close(&fd);
    file_close(&place);
    return channel == MAP_FAILED ? NULL : channel;
}

static void read_the_rest(struct member *member)
{
    entries_read(&member->entries, (struct reach){.end = entries_end(&member->entries), .is_last = true});
}

static void let_go(struct member *member)
{
    munmap(member->entries.channel, sizeof(struct channel));
    entries_free(&member->entries);
    lessons_free(&member->lessons);
    free(member);
}

static void dismiss(struct allocations *all, pid_t pid)
{
    struct member *member = table_pointer(table_get(&all->members, (uint64_t)pid));
    if (!member)
        return;
    member->entries.channel->state = CHANNEL_CLOSED;
    read_the_rest(member);
    table_remove(&all->members, (uint64_t)pid);
    let_go(member);
}

static struct member *admit(struct allocations *all, const struct sample_record *head, uint64_t address)
{
    const struct session_options *options = all->drain->options;
    pid_t pid = (pid_t)head->process.pid;
    dismiss(all, pid); /* the record of its exec was lost */
    struct ledger *ledger = ledger_of(all, pid);
    struct member *member = ledger || options->blocks == BLOCKS_ALL ? calloc(1, sizeof *member) : NULL;
    struct channel *channel = member ? map_channel((pid_t)head->tid, address) : NULL;
    if (channel && !channel->owner && table_put(&all->members, (uint64_t)pid, (uintptr_t)member)) {
        member->entries = (struct entries){all->drain, channel, ledger, pid, head->source, .tail = 0};
        member->address = address;
        channel->follows_frees = ledger != NULL;
        channel->tells_times = options->blocks == BLOCKS_UNFREED;
        channel->depth = options->depth;
        channel->address_mask = user_address_mask();
        channel->owner = (uint32_t)pid;
        table_remove(&all->unreached, (uint64_t)pid);
        return member;
    }
    if (channel)
        munmap(channel, sizeof *channel);
    else
        table_put(&all->unreached, (uint64_t)pid, 1);
    free(member);
    return NULL;
}

/* Both probes have the channel and its owner first. A child of vfork is not the owner of the one that it
 * uses. */
static struct member *member_of(const struct allocations *all, const struct raw_sample *sample)
{
    uint64_t owner = sample->arguments[BELL_OWNER];
    struct member *member = table_pointer(table_get(&all->members, owner ? owner : sample->head.process.pid));
    return member && member->address == sample->arguments[BELL_CHANNEL] ? member : NULL;
}

static void answer(struct allocations *all, struct member *member, const struct raw_sample *sample)
{
    struct drain *drain = all->drain;
    struct channel *channel = member->entries.channel;
    uint64_t position = sample->arguments[BELL_POSITION], end = entries_end(&member->entries);
    /* The library is to walk no code before it knows of the VMs in it. */
    if (detector_is_busy(&drain->vms.detector)) {
        channel->progress++;
        return;
    }
    vms_catch_up(&drain->vms, &drain->processes);
    struct process *process = processes_get(&drain->processes, member->entries.pid);
    if (!process)
        return;
    vms_update(&drain->vms, process);
    if (sample->arguments[BELL_IS_NEWS])
        entries_read_ahead(&member->entries, position);
    else if (!entries_read(&member->entries, (struct reach){position < end ? position : end, UINT64_MAX,
                                                            member->settled, false}))
        return;
    lessons_update(&member->lessons, channel, process);
    channel->state = all->enabled ? CHANNEL_ON : CHANNEL_PAUSED;
    channel->progress++;
    uint32_t ticket = (uint32_t)sample->arguments[BELL_TICKET];
    _Atomic uint32_t *place = &channel->answers[ticket % CHANNEL_ANSWERS];
    if ((int32_t)(ticket - *place) > 0)
        *place = ticket;
    syscall(SYS_futex, place, FUTEX_WAKE, INT_MAX);
}

static void take_bell(struct allocations *all, const struct raw_sample *sample)
{
    struct member *member = member_of(all, sample);
    if (!member && !sample->arguments[BELL_OWNER])
        member = admit(all, &sample->head, sample->arguments[BELL_CHANNEL]);
    if (!member)
        return;
    entries_note_thread(&member->entries, sample->arguments[BELL_THREAD], &sample->head);
    if (sample->arguments[BELL_TICKET])
        answer(all, member, sample);
}

static void take_stack(struct allocations *all, struct raw_sample *sample)
{
    struct member *member = member_of(all, sample);
    struct process *process = member ? processes_get(&all->drain->processes, member->entries.pid) : NULL;
    if (!process)
        return;
    struct channel *channel = member->entries.channel;
    uint64_t missing = sample->arguments[STACK_MISSING];
    entries_note_site(&member->entries, sample->arguments[STACK_SITE], process, sample);
    if (missing)
        lessons_update(&member->lessons, channel, process);
    for (size_t i = 0; missing && i <= sample->head.user_count; i++)
        lessons_teach(&member->lessons, channel, &all->drain->unwinder, process,
                      i ? sample->user[i - 1] : missing);
}

static void read_until(struct allocations *all, pid_t pid, uint64_t time)
{
    struct member *member = table_pointer(table_get(&all->members, (uint64_t)pid));
    if (member)
        entries_read(&member->entries,
                     (struct reach){entries_end(&member->entries), time, member->settled, false});
}

void allocations_take(struct allocations *all, enum probe_role role, struct raw_sample *sample)
{
    const struct sample_record *head = &sample->head;
    all->drain->skipped++;
    if (role == ROLE_BELL) {
        take_bell(all, sample);
    } else if (role == ROLE_STACK) {
        take_stack(all, sample);
    } else if (role == ROLE_CLOSE || (uint32_t)sample->arguments[1] == WHOLE_COLLECTION) {
        struct ledger *ledger = ledger_of(all, (pid_t)head->process.pid);
        read_until(all, (pid_t)head->process.pid, head->time);
        if (ledger && table_put(&all->calls, (uint64_t)role << 32 | head->tid, head->process.pid) &&
            role == ROLE_CLOSE)
            ledger_note_closing(ledger, head->tid);
    }
}

void allocations_take_end(struct allocations *all, enum probe_role role, const struct raw_end *end)
{
    uint64_t key = (uint64_t)role << 32 | end->head.tid;
    pid_t pid = (pid_t)table_get(&all->calls, key);
    struct ledger *ledger = pid ? ledger_of(all, pid) : NULL;
    if (!ledger)
        return;
    table_remove(&all->calls, key);
    read_until(all, pid, end->head.time);
    if (role == ROLE_CLOSE)
        ledger_note_closing(ledger, 0);
    else
        collections_note_whole(&ledger->collections, end->head.time);
}

/* Entries have no times of their own, mostly. But none that needs a change is written before prof has seen
 * that. */
static void before_change(void *context, const struct change *change)
{
    struct allocations *all = context;
    const struct perf_event_header *record = change->record;
    const pid_t *ids = (const pid_t *)(record + 1);
    size_t before_name = sizeof *record + 2 * sizeof *ids;
    bool is_name = record->type == PERF_RECORD_COMM && record->size >= before_name;
    struct member *member = table_pointer(table_get(&all->members, (uint64_t)ids[0]));
    struct ledger *ledger = table_pointer(table_get(&all->ledgers, (uint64_t)ids[0]));
    if (record->type == PERF_RECORD_FORK && ids[0] != ids[1]) { /* the pid has gone to a new process */
        dismiss(all, ids[0]);
        table_remove(&all->ledgers, (uint64_t)ids[0]);
    } else if (is_name && record->misc & PERF_RECORD_MISC_COMM_EXEC) {
        dismiss(all, ids[0]);
        if (ledger)
            ledger_note_exec(ledger);
    } else if (member && (is_name || record->type == PERF_RECORD_MMAP2)) {
        read_until(all, ids[0], change->time);
        if (is_name)
            entries_rename_thread(&member->entries, ids[1], (const char *)(ids + 2),
                                  record->size - before_name);
    }
}

bool allocations_read(struct allocations *all, uint64_t time, bool has_all_records)
{
    int_list gone = {0};
    bool is_behind = false;
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&all->members, &cursor));) {
        struct member *member = table_pointer(slot->value);
        const struct process *process = processes_find(&all->drain->processes, member->entries.pid);
        uint64_t end = entries_end(&member->entries), turn = member->entries.tail + WORDS_IN_A_TURN;
        member->settled = has_all_records ? member->marked : member->settled;
        member->marked = end;
        if (member->entries.channel->age != (uint32_t)(time / AGE_NS))
            member->entries.channel->age = (uint32_t)(time / AGE_NS);
        if (!process || process->is_gone)
            (void)vector_push(&gone, member->entries.pid);
        else if (entries_read(&member->entries,
                              (struct reach){turn < end ? turn : end, time, member->settled, false}))
            is_behind |= turn < end;
    }
    for (size_t i = 0; i < gone.count; i++)
        dismiss(all, gone.items[i]);
    free(gone.items);
    return is_behind;
}

void allocations_enable(struct allocations *all, bool enabled)
{
    all->enabled = enabled;
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&all->members, &cursor));) {
        const struct member *member = table_pointer(slot->value);
        if (member->lessons.epoch) /* it has had an answer */
            member->entries.channel->state = enabled ? CHANNEL_ON : CHANNEL_PAUSED;
    }
}

static void drop_ledgers(struct allocations *all)
{
    while (all->all_ledgers.count) {
        ledger_clear(all->all_ledgers.items[--all->all_ledgers.count]);
        free(all->all_ledgers.items[all->all_ledgers.count]);
    }
    table_clear(&all->ledgers);
}

struct allocations_outcome allocations_settle(struct allocations *all)
{
    struct allocations_outcome outcome = {.unreached = all->unreached.count};
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&all->members, &cursor));) {
        read_the_rest(table_pointer(slot->value));
        let_go(table_pointer(slot->value));
    }
    table_clear(&all->members);
    for (size_t i = 0; i < all->all_ledgers.count; i++) {
        struct ledger *ledger = all->all_ledgers.items[i];
        cursor = 0;
        for (const struct block *block; (block = ledger_next(ledger, &cursor, &outcome.unjudged));) {
            entries_count(all->drain, block->site, block->size);
            all->drain->counts.filtered -= all->drain->counts.filtered > 0;
        }
        all->drain->counts.lost[LOSS_MEMORY] += ledger->has_failed;
    }
    drop_ledgers(all);
    return outcome;
}

struct allocations *allocations_open(struct drain *drain, struct changes *changes)
{
    struct allocations *all = calloc(1, sizeof *all);
    if (all) {
        all->drain = drain;
        changes->before = before_change;
        changes->context = all;
    }
    return all;
}

void allocations_close(struct allocations *all)
{
    if (!all)
        return;
    allocations_enable(all, false);
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&all->members, &cursor));)
        let_go(table_pointer(slot->value));
    drop_ledgers(all);
    free(all->all_ledgers.items);
    table_clear(&all->members);
    table_clear(&all->calls);
    table_clear(&all->unreached);
    free(all);
}
