/*
 * A breadth-first walk of a target's objects, which so reaches each by a shortest path. It goes through each
 * level in the order of addresses, since reading is dear and objects may be far more than any cache holds.
 */
#pragma once

#include <stdatomic.h>

#include "base/table.h"
#include "base/vector.h"
#include "process/pages.h"

#define GRAPH_RANKS 8

/* An object that is yet to be visited. */
struct reached {
    uint64_t address; /* a multiple of 8 */
    uint32_t path, type;
};

struct dependent {
    struct reached object;
    size_t next; /* 1 + the index of another with the same key */
};

struct graph_region;

/* Zeroed, with the fields before the gap set, it is ready. */
struct graph {
    struct pages *pages;
    uint64_t deadline;
    const atomic_bool *must_quit; /* may be NULL */
    bool is_live;                 /* the target runs on, so what is cached goes stale */

    bool has_given_up, is_out_of_memory;
    uint64_t strays; /* references to no memory */
    struct table regions;
    struct graph_region *latest;
    VECTOR(struct graph_region *) waiting;
    VECTOR(struct reached) later[GRAPH_RANKS];
    struct table keys; /* 1 + an index of `dependents` */
    VECTOR(struct dependent) dependents;
    uint64_t steps, refreshed_at;
};

/* False for one that has been reached, and for a stray. */
bool graph_is_new(struct graph *graph, uint64_t address);
/* Notes it as reached, with no visit. False unless it was new. */
bool graph_mark(struct graph *graph, uint64_t address);
void graph_reach(struct graph *graph, struct reached object);
/* Only when nothing else leads to it, nor any lower rank. */
void graph_reach_later(struct graph *graph, struct reached object, unsigned rank);
/* Only if the key is reached, now or later. */
void graph_reach_with(struct graph *graph, uint64_t key, struct reached object);
/* Visits all that has been reached, and that the visits reach, with the ranks below `ranks`. */
void graph_run(struct graph *graph, unsigned ranks, void (*visit)(void *, struct reached), void *context);
/* Looks at the clock. False once the walk is to end. */
bool graph_check_time(struct graph *graph);
void graph_free(struct graph *graph);

/* For each turn of any loop whose length the target decides. */
static inline bool graph_goes_on(struct graph *graph)
{
    return ++graph->steps % 256 ? !graph->has_given_up : graph_check_time(graph);
}
