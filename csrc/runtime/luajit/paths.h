/* The bytecode that may have run from one snapshot of a trace to the next, as a graph that goes into calls.
 */
#pragma once

#include "runtime/luajit/trace.h"

/* How much a path may do. Each allows what those before it do. */
enum leeway {
    PATH_STRAIGHT, /* it passes nothing that takes a snapshot */
    PATH_COMPARES, /* a comparison that is known in advance takes none */
    PATH_LOOPS,
    LEEWAYS,
};

struct node {
    struct position at;
    char role; /* an enum bytecode_role */
    bool is_start, is_end;
    uint8_t work;    /* of the functions that it may call which are not Lua's: see builtin_work */
    bool is_store;   /* as against a load, of a field or an index */
    bool is_entry;   /* to its function */
    bool is_landing; /* of a return below the first frame */
    const char *key;
    double number;     /* its constant; 0 for none */
    uint32_t edges[2]; /* the first that leaves it and the first that comes in, from 1 */
};

enum direction { ONWARD, BACKWARD };

struct edge {
    uint32_t node[2], next[2]; /* by direction: where it leads, and the next edge from the same node */
};

/* Zeroed, it is empty. */
struct paths {
    VECTOR(struct node) nodes;
    VECTOR(struct edge) edges;
    struct table numbers; /* of the nodes, from 1 */
    VECTOR(uint32_t) pending;
};

/* False if no path leads there. With `is_open`, any call may be of any function. The graph is made anew. */
bool paths_lay_out(struct paths *paths, const struct tracing *tracing, size_t stretch, enum leeway leeway,
                   bool is_open);
/* Marks the nodes that lie beyond any of those in `from`. Both have a byte for each. */
void paths_reach(struct paths *paths, const uint8_t *from, enum direction direction, uint8_t *reached);
void paths_free(struct paths *paths);
