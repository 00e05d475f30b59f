/* What a runtime supplies if its heaps can be read. A heap is known by an address, and a VM may have many. */
#pragma once

#include "runtime/heap/graph.h"
#include "runtime/heap/paths.h"
#include "runtime/runtime.h"

typedef VECTOR(struct address_range) address_ranges;

/* What a walk of a heap comes to. */
struct heap_totals {
    uint64_t counted;       /* the bytes that the VM says it has */
    uint64_t live, garbage; /* those that were found */
    uint64_t faults;        /* objects that were not what their references said */
};

/* All that reading a VM's heaps takes. It stays good when the VM has gone. */
struct heap_kind {
    const struct heap_reading *reading;
    struct vm_settings settings;
};

struct heap_walk {
    const struct heap_kind *kind;
    uint64_t heap;
    struct graph *graph;
    struct paths *paths; /* NULL for coroutines alone */
    /* Told of each coroutine that is suspended and can still be resumed. NULL for paths alone. */
    void (*found)(void *context, struct vm_section section);
    void *context;
    /* Those of the threads: a coroutine that is running in any other is suspended too. NULL if not known. */
    const address_ranges *stacks;
    struct heap_totals totals;
};

/* Only `instance` touches what a session has. So the others may run on any thread, with no lock. */
struct heap_reading {
    const char *const *types; /* of objects; fewer than MAX_OBJECT_TYPES */
    const void *own;          /* for the runtime's functions */
    /* Adds the heaps that begin in some words of the target's memory. */
    void (*find)(const struct heap_kind *kind, struct pages *pages, uint64_t address, const uint64_t *words,
                 size_t count, address_list *found);
    /* The heap's number in its process; 0 if it is another VM's. */
    uint32_t (*instance)(struct vm *vm, uint64_t heap);
    /* Its bytes, as the VM counts them; 0 if it is gone. */
    uint64_t (*size)(const struct heap_kind *kind, struct pages *pages, uint64_t heap);
    /* False if it is gone. */
    bool (*walk)(struct heap_walk *walk);
};
