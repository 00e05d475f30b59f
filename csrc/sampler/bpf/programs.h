/* The BPF programs of one session, loaded, and their maps. */
#pragma once

#include "base/error.h"
#include "sampler/options.h"
#include "tables.h"

enum program {
    ON_EVENT,
    ON_TRACEPOINT,
    ON_SWITCH,
    ON_WAKE,
    ON_FIRST_WAKE,
    ON_EACH_TASK,
    ON_CALL,
    ON_RETURN,
    ON_FORK,
    PROGRAM_COUNT
};

struct bpf_programs {
    struct bpf_object *object; /* owns the descriptors */
    int fds[PROGRAM_COUNT];    /* negative for those that the options do not need */
    int rings[MAX_RINGS];
    unsigned ring_count;
    int counts, targets, processes, blocks, sites;
    size_t ring_size, map_bytes;
    struct shared *shared;
};

/* On a zeroed struct, which is to be closed whatever the result. */
int bpf_programs_load(struct bpf_programs *programs, const struct session_options *options,
                      struct error *error);
/* Adds the kernel's counts. */
void bpf_programs_count(const struct bpf_programs *programs, struct session_counts *counts);
void bpf_programs_close(struct bpf_programs *programs);
