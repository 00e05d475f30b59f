/* A process's end of its channel: opening it, writing to its ring, and waiting for prof. */
#pragma once

#include "preload/probes.h"

#define KNOWN_SITES (1U << 20)
#define WORKSPACES 64

/* A forked child has none of this. */
struct link {
    struct channel *channel;
    uint32_t serial; /* tells it from a parent's */
    _Atomic uint32_t last_site, last_thread, last_ticket;
    _Atomic uint64_t given_up_at; /* 1 + prof's progress when a wait for it last ran out */
    _Atomic uint32_t loads,
        loads_known; /* signs that the loader has mapped code, and those that prof knows of */
    struct {
        _Alignas(64) atomic_bool is_claimed;
        struct workspace *workspace;
    } workspaces[WORKSPACES];
    _Atomic uint64_t known[KNOWN_SITES]; /* see known.h */
};

/* An entry that is being written. */
struct entry {
    struct channel *channel; /* NULL if there was no room */
    uint64_t at;
    union entry_heading heading;
};

#pragma GCC visibility push(hidden)

/* It is NULL until a link is needed, and a forked child finds it zeroed. */
extern _Atomic(struct since_fork *) since_fork;
struct since_fork {
    _Atomic(struct link *) link;
    atomic_int guessing, unlocked; /* threads that are reading what another could free: see reading.h */
};

extern OF_THREAD struct membership {
    uint32_t serial, number;
} membership;

/* NULL unless prof is counting. */
struct link *link_open(void);
/* Tells prof who the thread is. */
void link_join(struct link *link);
/* Waits until prof knows of the process's code, and has read what is asked. False if it has not come to. */
bool link_ask(struct link *link, uint64_t position, bool is_news);
bool link_make_room(struct link *link);

#pragma GCC visibility pop

/* NULL unless it is open already, and prof is counting. */
INLINED struct link *link_at_hand(void)
{
    const struct since_fork *process = RELAXED(since_fork);
    struct link *link = process ? atomic_load_explicit(&process->link, memory_order_acquire) : NULL;
    return link && atomic_load_explicit(&link->channel->state, memory_order_acquire) == CHANNEL_ON ? link
                                                                                                   : NULL;
}

INLINED void entry_put(const struct entry *entry, size_t index, uint64_t word)
{
    atomic_store_explicit(&entry->channel->ring[(entry->at + index) % CHANNEL_RING_WORDS], word,
                          memory_order_relaxed);
}

/* `words` includes the heading. One that is begun must be ended, or none after it is read. */
INLINED struct entry entry_begin(struct link *link, size_t words, uint32_t site)
{
    struct channel *channel = link->channel;
    if (SELDOM(membership.serial != link->serial))
        link_join(link);
    struct entry entry = {
        channel, RELAXED(channel->head), {{ENTRY_UNFINISHED, words, membership.number, site}}};
    do {
        /* The tail may have passed a head that is out of date. */
        while (SELDOM((int64_t)(entry.at + words - channel->tail) > CHANNEL_RING_WORDS)) {
            if (!link_make_room(link))
                return (struct entry){0};
            entry.at = channel->head;
        }
    } while (!atomic_compare_exchange_weak(&channel->head, &entry.at, entry.at + words));
    entry_put(&entry, 0, entry.heading.word);
    atomic_thread_fence(
        memory_order_release); /* if the thread is killed, its words are not taken for headings */
    return entry;
}

INLINED void entry_end(struct entry *entry, enum entry_kind kind)
{
    struct channel *channel = entry->channel;
    entry->heading.kind = kind;
    atomic_store_explicit(&channel->ring[entry->at % CHANNEL_RING_WORDS], entry->heading.word,
                          memory_order_release);
    if (SELDOM((entry->at ^ (entry->at + entry->heading.words)) >= CHANNEL_RING_WORDS / 16))
        prof_bell(channel, channel->owner, membership.number, 0, 0, 0);
}
