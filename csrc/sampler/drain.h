/* What the drain thread works with, and how it delivers a sample. Its user holds the session's lock. */
#pragma once

#include "runtime/frames.h"
#include "sampler/options.h"
#include "sampler/totals.h"
#include "sampler/values/scopes.h"
#include "sampler/walk.h"
#include "symbolize/kernel_log.h"

struct cpu_stream {
    uint32_t sequence, gap;
    uint32_t kernel_lost;
};

struct drain {
    const struct session_options *options;
    struct processes processes;
    struct unwinder unwinder;
    struct kernel_log *kernel_log;
    struct vms vms;
    struct functions functions;
    struct image *regex;    /* the function that stands for all of PCRE's compiled patterns */
    struct weaving weaving; /* of the sample being resolved */
    __u64 late_sections[MAX_RUNTIME_WORDS], joined_sections[MAX_RUNTIME_WORDS];
    struct stepping stepping;
    struct totals *totals;
    struct session_counts counts;
    VECTOR(struct cpu_stream) streams; /* by CPU */
    struct table pending;
    VECTOR(uint64_t) displaced; /* a ring of keys in `pending`; the count goes on past its end */
    struct table wakers;        /* by the thread that is being woken: see pending.c */
    struct scopes scopes;
    VECTOR(struct scope_body) scope_bodies;
    __u64 settled[2 * MAX_DATA_WORDS];       /* the values of the sample at hand */
    struct table label_values, label_counts; /* since the last cut: a set of hashes, and how many by name */
    VECTOR(struct object *) new_files; /* mapped by targets, and yet to be searched for probed functions */
    struct table files_told;
    uint64_t novelties;     /* mappings that had to be looked at while their process was there */
    bool has_replaced_code; /* some target has, and its samples were stale until we heard of that */
    pid_t own_pid;          /* if the script profiles itself */
    uint64_t skipped;       /* samples that were never the target's: of a command before its exec */
    /* Lets a back end take back what it told the kernel of a process. May be NULL. */
    void (*forget)(void *context, struct process *process);
    void *context;
    /* Most samples repeat an earlier one, and go straight to its row and status by a hash of the whole. */
    struct table seen;
};

/* On a zeroed drain. */
bool drain_init(struct drain *drain, const struct session_options *options);
/* Its pending samples have been dropped. */
void drain_free(struct drain *drain);
/* NULL when memory runs out. */
struct cpu_stream *drain_stream(struct drain *drain, unsigned cpu);
void drain_deliver(struct drain *drain, struct moment moment, enum walk_status status,
                   const struct call *call, struct values values);
/* Notes samples of a CPU that the kernel lost, so that the next one shows the gap. */
void drain_note_gap(struct drain *drain, unsigned cpu, uint32_t lost);
/* Goes on with new totals, and drops its hold on the old. */
void drain_cut(struct drain *drain, struct totals *next);
/* The image that stands for a process's generated code. NULL only when memory runs out. */
struct image *generated_image(struct process *process);
