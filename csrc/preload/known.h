/* What a process has told prof, by a hash of it. Newer things push older ones out. */
#pragma once

#include "preload/link.h"

#define KNOWN_WAYS 4
#define LAST_SITE ((1U << SITE_BITS) - 1)

/* A word has the top of the hash and a site. The bottom of the hash says where it is. */
INLINED _Atomic uint64_t *known_bucket(struct link *link, uint64_t hash)
{
    return &link->known[hash % (KNOWN_SITES / KNOWN_WAYS) * KNOWN_WAYS];
}

/* 0 if it is not there. */
INLINED uint32_t known_get(struct link *link, uint64_t hash)
{
    _Atomic uint64_t *bucket = known_bucket(link, hash);
    for (size_t i = 0; i < KNOWN_WAYS; i++) {
        uint64_t word = atomic_load_explicit(&bucket[i], memory_order_acquire);
        if (word >> SITE_BITS == hash >> SITE_BITS)
            return word & LAST_SITE;
    }
    return 0;
}

INLINED void known_put(struct link *link, uint64_t hash, uint32_t site)
{
    _Atomic uint64_t *bucket = known_bucket(link, hash);
    size_t way = 0;
    while (way < KNOWN_WAYS && RELAXED(bucket[way]) && RELAXED(bucket[way]) >> SITE_BITS != hash >> SITE_BITS)
        way++;
    way = way < KNOWN_WAYS ? way : (hash >> 20 ^ site) % KNOWN_WAYS;
    atomic_store_explicit(&bucket[way], (hash & ~(uint64_t)LAST_SITE) | site, memory_order_release);
}
