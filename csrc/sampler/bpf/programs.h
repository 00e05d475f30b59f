/* The BPF programs of one session, loaded, and their maps. */
#pragma once

#include <bpf/libbpf.h>

#include "base/error.h"
#include "sampler/options.h"
#include "tables.h"

#define SETTINGS_MAP ".rodata.settings"

enum program {
    ON_EVENT,
    ON_TRACEPOINT,
    ON_SWITCH,
    ON_CALL,
    ON_WAKING,
    WALKING_PROGRAMS, /* those so far walk the current task, and hand over to the runtimes */
    ON_WAKE = WALKING_PROGRAMS,
    ON_TICK,
    ON_FIRST_WAKE,
    ON_EACH_TASK,
    ON_RETURN,
    ON_FORK,
    PROGRAM_COUNT
};

extern const char *const bpf_program_names[PROGRAM_COUNT];

struct bpf_programs {
    struct bpf_object *object;     /* owns the descriptors */
    int fds[PROGRAM_COUNT];        /* negative for those that the options do not need */
    int walkers[WALKING_PROGRAMS]; /* the table that each hands over by; negative if it has none */
    struct settings settings;
    int rings[MAX_RINGS];
    unsigned ring_count;
    int counts, targets, processes, blocks, sites, plans;
    size_t ring_size, map_bytes;
    struct shared *shared;
};

/* On a zeroed struct, which is to be closed whatever the result. */
int bpf_programs_load(struct bpf_programs *programs, const struct session_options *options,
                      struct error *error);
/* A further copy of the programs' object, or NULL with errno set. */
struct bpf_object *bpf_programs_open(void);
/*
 * Gives another object the session's maps, these settings, and `kernel_walkers` for its table of that name
 * unless that is negative. Of its own it has only workspaces and constants. None of its programs is to be
 * loaded yet.
 */
int bpf_programs_share(const struct bpf_programs *programs, struct bpf_object *object,
                       const struct settings *settings, int kernel_walkers);
/* Adds the kernel's counts. */
void bpf_programs_count(const struct bpf_programs *programs, struct session_counts *counts);
void bpf_programs_close(struct bpf_programs *programs);

/* libbpf's printer belongs to the process, which may have a use of its own for it. */
libbpf_print_fn_t bpf_hush(void);
void bpf_unhush(libbpf_print_fn_t printer);
