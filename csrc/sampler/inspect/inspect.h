/* One look at a whole process: its threads and suspended coroutines, as samples, or what is in its heaps. */
#pragma once

#include "base/error.h"
#include "runtime/heap/heap.h"

struct drain;

struct heap_report {
    const struct runtime *runtime;
    uint32_t instance;
    struct heap_totals totals;
    struct paths paths;
    bool is_cut; /* the walk gave up */
};

/* Zeroed, with the fields before the gap set, it is ready. */
struct inspection {
    pid_t pid;
    bool wants_threads, wants_coroutines, wants_paths;

    size_t vm_count;
    const char *problem; /* with a VM that it has */
    VECTOR(struct heap_report) heaps;
    uint64_t stops, stopped_ns, cut_short;
    bool has_changed; /* some thread ran while the heaps were read */
    bool is_midway;   /* some thread was stopped where it may have been changing an object */
};

/* With the session's lock. The process is a target, and has been searched for VMs. */
int inspect(struct inspection *inspection, struct drain *drain, struct error *error);
void inspection_free(struct inspection *inspection);
