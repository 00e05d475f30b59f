/* What happens to a sample between a back end and the ledger. Its user holds the session's lock. */
#pragma once

#include "runtime/chain.h"
#include "sampler/ledger.h"
#include "sampler/marks.h"
#include "sampler/options.h"
#include "sampler/walk.h"
#include "symbolize/kernel_log.h"

#define DRAIN_NAME "prof-drain"

struct cpu_stream {
    uint32_t sequence, gap;
    uint32_t kernel_lost;
};

struct engine {
    const struct session_options *options;
    struct processes processes;
    struct walker walker;
    struct kernel_log *kernel_log;
    struct runtime runtime;
    struct chain chain; /* of the sample being resolved */
    struct ledger *ledger;
    struct session_counts counts;
    VECTOR(struct cpu_stream) streams; /* by CPU */
    struct table spans;
    VECTOR(uint64_t) displaced; /* a ring of keys in `spans`; the count goes on past its end */
    struct marks marks;
    VECTOR(struct object *) new_files; /* mapped by targets, and yet to be searched for probed functions */
    struct table files_told;
    pid_t own_pid;    /* if the script profiles itself */
    uint64_t skipped; /* samples that were never the target's: of a command before its exec */
    /* Lets a back end take back what it told the kernel of a process. May be NULL. */
    void (*forget)(void *context, struct process *process);
    /* Tells a back end that a process has been found to run Lua. May be NULL. */
    void (*found_lua)(void *context, struct process *process);
    void *context;
    /* Most samples repeat an earlier one, and go straight to its row and status by a hash of the whole. */
    struct table seen;
};

/* On a zeroed engine. */
bool engine_init(struct engine *engine, const struct session_options *options);
void engine_free(struct engine *engine);
/* Takes a sample, or the start of a span. Records of its process up to its time have been applied. */
void engine_take(struct engine *engine, struct process *process, struct raw_sample *sample);
void engine_deliver(struct engine *engine, struct moment moment, enum walk_status status,
                    const struct call *call);
/* Notes samples of a CPU that the kernel lost, so that the next one shows the gap. */
void engine_note_gap(struct engine *engine, unsigned cpu, uint32_t lost);
/* Starts a new ledger, and drops the engine's hold on the old. */
bool engine_cut(struct engine *engine);
