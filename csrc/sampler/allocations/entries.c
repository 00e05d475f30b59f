#include "sampler/allocations/entries.h"

#include <stdlib.h>

#include "base/clock.h"
#include "runtime/registry.h"
#include "sampler/intake.h"

#define TOLD_EVERY 4096 /* words that are read before the library is given their room */

struct known_thread {
    uint64_t cgroup;
    uint32_t tid, uid;
    uint32_t stamp; /* new with each change; 0 if the thread is not known */
    char comm[COMM_SIZE];
};

struct known_site {
    uint32_t number, row;
    uint32_t stamp; /* of the thread whose labels the row has */
    bool is_of_collector;
};

/* Makes it so long, with zeros. */
#define lengthen(v, length)                                                                                  \
    ((length) <= (v)->count ||                                                                               \
     (vector_reserve(v, length) &&                                                                           \
      (memset((v)->items + (v)->count, 0, ((length) - (v)->count) * sizeof *(v)->items),                     \
       (v)->count = (length))))

void entries_note_thread(struct entries *entries, uint64_t number, const struct sample_record *head)
{
    if (number >> THREAD_BITS || !lengthen(&entries->threads, number + 1))
        return;
    struct known_thread *thread = &entries->threads.items[number];
    /* A child of vfork goes by its parent's number. */
    if ((thread->stamp && head->process.pid != (uint32_t)entries->pid) ||
        (thread->tid == head->tid && thread->uid == head->uid && thread->cgroup == head->cgroup))
        return;
    *thread = (struct known_thread){head->cgroup, head->tid, head->uid, ++entries->last_stamp, ""};
    memcpy(thread->comm, head->comm, COMM_SIZE - 1);
}

void entries_rename_thread(struct entries *entries, pid_t tid, const char *name, size_t size)
{
    for (size_t i = entries->threads.count; i-- > 0;) {
        struct known_thread *thread = &entries->threads.items[i];
        if (thread->tid == (uint32_t)tid) {
            memset(thread->comm, 0, COMM_SIZE);
            memcpy(thread->comm, name, strnlen(name, size < COMM_SIZE ? size : COMM_SIZE - 1));
            thread->stamp = ++entries->last_stamp;
            return;
        }
    }
}

static void keep_site(struct entries *entries, uint64_t site, uint32_t row, uint32_t stamp)
{
    const struct totals *totals = entries->drain->totals;
    if (row == STORE_FAILED || !lengthen(&entries->sites, site % KEPT_SITES + 1))
        return;
    const struct labels *labels = &totals->labels.items[totals->rows.items[row].labels];
    bool has_heaps = labels->instance && runtime_registry[labels->runtime].runtime->heaps;
    entries->sites.items[site % KEPT_SITES] = (struct known_site){(uint32_t)site, row, stamp, has_heaps};
}

static const void *origin_of_top(const struct totals *totals, uint32_t stack)
{
    return stack == STORE_EMPTY_STACK
               ? NULL
               : totals->store.frames.items[stacks_top(&totals->store.stacks, stack).frame].origin;
}

/* Of the library's own frames, only the one that stands in for the allocator's is kept. */
void entries_note_site(struct entries *entries, uint64_t site, struct process *process,
                       struct raw_sample *sample)
{
    struct totals *totals = entries->drain->totals;
    sample->head.source = entries->source;
    uint32_t row = intake_row(entries->drain, process, sample);
    const struct mapping *own = sample->head.user_count ? process_mapping_at(process, sample->user[0]) : NULL;
    if (row != STORE_FAILED && own && own->image) {
        pthread_mutex_lock(&totals->lock);
        struct labels labels = totals->labels.items[totals->rows.items[row].labels];
        uint32_t stack = totals->rows.items[row].stack;
        while (origin_of_top(totals, stack) == own->image &&
               origin_of_top(totals, stacks_top(&totals->store.stacks, stack).parent) == own->image)
            stack = stacks_top(&totals->store.stacks, stack).parent;
        row = totals_row(totals, &labels, stack);
        pthread_mutex_unlock(&totals->lock);
    }
    keep_site(entries, site, row, 0);
}

static bool take_site(struct entries *entries, union entry_heading heading, const __u64 *words,
                      const struct known_thread *thread)
{
    union site_heading site = {.word = words[1]};
    struct process *process = processes_find(&entries->drain->processes, entries->pid);
    size_t rest = heading.words - 2U;
    if (!process || site.frames > MAX_USER_FRAMES || site.frames > rest ||
        rest - site.frames > MAX_RUNTIME_WORDS || site.status >= STATUS_WALKING)
        return false;
    struct raw_sample sample;
    sample.head = (struct sample_record){.kind = RECORD_SAMPLE,
                                         .source = entries->source,
                                         .status = (__u8)site.status,
                                         .tid = thread->tid,
                                         .time = clock_ns(CLOCK_MONOTONIC),
                                         .process.pid = (__u32)entries->pid,
                                         .cgroup = thread->cgroup,
                                         .uid = thread->uid,
                                         .user_count = site.frames,
                                         .runtime_count = (__u16)(rest - site.frames)};
    memcpy(sample.head.comm, thread->comm, COMM_SIZE);
    sample.user = words + 2;
    sample.runtime = sample.user + site.frames;
    sample.walked = site.frames;
    sample.precise = 0;
    keep_site(entries, heading.site, intake_row(entries->drain, process, &sample), thread->stamp);
    return true;
}

/* NULL if it is not known. */
static struct known_site *find_site(const struct entries *entries, uint32_t number)
{
    size_t at = number % KEPT_SITES;
    return number && at < entries->sites.count && entries->sites.items[at].number == number
               ? &entries->sites.items[at]
               : NULL;
}

/* One site serves all threads. */
static uint32_t row_for(struct entries *entries, struct known_site *site, const struct known_thread *thread)
{
    struct totals *totals = entries->drain->totals;
    if (site->stamp == thread->stamp)
        return site->row;
    pthread_mutex_lock(&totals->lock);
    struct labels labels = totals->labels.items[totals->rows.items[site->row].labels];
    labels.pid = (uint32_t)entries->pid;
    labels.tid = thread->tid;
    labels.uid = thread->uid;
    labels.cgroup = thread->cgroup;
    memcpy(labels.comm, thread->comm, COMM_SIZE);
    uint32_t row = totals_row(totals, &labels, totals->rows.items[site->row].stack);
    pthread_mutex_unlock(&totals->lock);
    if (row != STORE_FAILED) {
        site->row = row;
        site->stamp = thread->stamp;
    }
    return row;
}

void entries_count(struct drain *drain, uint32_t row, uint64_t size)
{
    struct totals *totals = drain->totals;
    pthread_mutex_lock(&totals->lock);
    totals->rows.items[row].weight += size;
    totals->rows.items[row].count++;
    drain->counts.samples++;
    drain->counts.status[totals->labels.items[totals->rows.items[row].labels].status]++;
    pthread_mutex_unlock(&totals->lock);
}

static void take_block(struct entries *entries, union entry_heading heading, const __u64 *words,
                       const struct known_thread *thread)
{
    struct session_counts *counts = &entries->drain->counts;
    struct known_site *site = find_site(entries, heading.site);
    uint32_t row = site ? row_for(entries, site, thread) : STORE_FAILED;
    bool is_mapping = heading.kind == ENTRY_MAPPED;
    counts->taken++;
    if (row == STORE_FAILED) {
        counts->lost[site ? LOSS_MEMORY : LOSS_RING]++;
        return;
    }
    if (!entries->ledger) {
        entries_count(entries->drain, row, words[1]);
        return;
    }
    counts->filtered++;
    if (is_mapping && words[4]) {
        const struct block *old = ledger_find(entries->ledger, words[4]);
        if (!old || !old->is_mapping) /* it is of a file, or an allocator's own */
            return;
        ledger_free(entries->ledger, (struct release){.address = words[4]});
    }
    ledger_add(entries->ledger,
               (struct block){.address = words[2],
                              .asked = words[1],
                              .size = words[1],
                              .time = words[3],
                              .site = row,
                              .is_mapping = is_mapping,
                              /* A VM asks for everything through one function that resizes. */
                              .is_collected = heading.kind == ENTRY_RESIZED && site->is_of_collector});
}

static bool has_length(union entry_heading heading)
{
    return heading.words >= 2 && heading.words <= MAX_ENTRY_WORDS;
}

static bool is_block(union entry_heading heading)
{
    return heading.kind >= ENTRY_TAKEN && heading.kind <= ENTRY_MAPPED;
}

/* False if it is malformed. */
static bool take(struct entries *entries, union entry_heading heading, const __u64 *words,
                 const struct known_thread *thread)
{
    struct ledger *ledger = entries->ledger;
    if (heading.kind == ENTRY_SITE)
        return take_site(entries, heading, words, thread);
    if (is_block(heading) && heading.words == (heading.kind == ENTRY_MAPPED ? 5 : ledger ? 4 : 2))
        take_block(entries, heading, words, thread);
    else if (ledger && heading.kind == ENTRY_FREED && heading.words == 3)
        ledger_free(ledger, (struct release){words[1], words[2], heading.site, thread->tid});
    else if (ledger && heading.kind == ENTRY_UNMAPPED && heading.words == 4)
        ledger_unmap(ledger, words[1], words[3]);
    else
        return heading.kind <= ENTRY_VOID;
    return true;
}

static _Atomic uint64_t *word_of(const struct entries *entries, size_t index)
{
    return &entries->channel->ring[(entries->tail + index) % CHANNEL_RING_WORDS];
}

/* NULL if it is not known. */
static const struct known_thread *find_thread(const struct entries *entries, uint32_t number)
{
    return number < entries->threads.count && entries->threads.items[number].stamp
               ? &entries->threads.items[number]
               : NULL;
}

/* Whether the kernel has a record that comes first. */
static bool must_wait(const struct entries *entries, union entry_heading heading, uint64_t time)
{
    size_t timed = heading.kind >= ENTRY_FREED ? 2 : is_block(heading) && heading.words > 3 ? 3 : 0;
    return !find_thread(entries, heading.thread) ||
           (is_block(heading) && !find_site(entries, heading.site)) ||
           (timed && atomic_load_explicit(word_of(entries, timed), memory_order_relaxed) > time);
}

uint64_t entries_end(const struct entries *entries)
{
    uint64_t waiting = entries->channel->head - entries->tail;
    return entries->tail + (waiting < CHANNEL_RING_WORDS ? waiting : CHANNEL_RING_WORDS);
}

static void tell(struct entries *entries)
{
    struct channel *channel = entries->channel;
    struct session_counts *counts = &entries->drain->counts;
    uint64_t lost = channel->lost - entries->lost;
    entries->lost += lost;
    counts->lost[LOSS_RING] += lost;
    counts->taken += lost;
    if (atomic_load_explicit(&channel->tail, memory_order_relaxed) != entries->tail) {
        channel->tail = entries->tail;
        channel->progress++;
    }
}

bool entries_read(struct entries *entries, struct reach reach)
{
    const struct known_thread stranger = {
        .tid = (uint32_t)entries->pid, .uid = UINT32_MAX, .stamp = UINT32_MAX};
    __u64 words[MAX_ENTRY_WORDS];
    for (uint64_t told = entries->tail; entries->tail < reach.end;) {
        union entry_heading heading = {.word =
                                           atomic_load_explicit(word_of(entries, 0), memory_order_acquire)};
        if (!reach.is_last && (heading.kind == ENTRY_UNFINISHED ||
                               (entries->tail >= reach.settled && must_wait(entries, heading, reach.time))))
            break;
        size_t count = has_length(heading) ? heading.words : 1;
        for (size_t i = 0; i < count; i++) {
            words[i] = atomic_load_explicit(word_of(entries, i), memory_order_relaxed);
            atomic_store_explicit(word_of(entries, i), 0, memory_order_relaxed);
        }
        entries->tail += count;
        const struct known_thread *thread = find_thread(entries, heading.thread);
        if (heading.word &&
            !(has_length(heading) && take(entries, heading, words, thread ? thread : &stranger))) {
            entries->drain->counts.lost[LOSS_MALFORMED]++;
            entries->drain->counts.taken++;
        }
        if (entries->tail - told >= TOLD_EVERY) {
            told = entries->tail;
            tell(entries);
        }
    }
    tell(entries);
    return entries->tail >= reach.end;
}

void entries_read_ahead(struct entries *entries, uint64_t position)
{
    uint64_t ahead = position - entries->tail;
    union entry_heading heading = {.word = *word_of(entries, ahead)};
    const struct known_thread *thread = find_thread(entries, heading.thread);
    __u64 words[MAX_ENTRY_WORDS];
    if (ahead >= CHANNEL_RING_WORDS || heading.kind != ENTRY_SITE || !has_length(heading) || !thread)
        return;
    for (size_t i = 0; i < heading.words; i++)
        words[i] = atomic_load_explicit(word_of(entries, ahead + i), memory_order_relaxed);
    if (take_site(entries, heading, words, thread)) {
        heading.kind = ENTRY_VOID;
        *word_of(entries, ahead) = heading.word;
    }
}

void entries_free(struct entries *entries)
{
    free(entries->threads.items);
    free(entries->sites.items);
}
