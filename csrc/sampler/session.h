/* A sampling session: a back end, its targets, and the thread that drains it. Used from one other thread. */
#pragma once

#include "base/error.h"
#include "sampler/allocations/allocations.h"
#include "sampler/inspect/inspect.h"
#include "sampler/options.h"
#include "sampler/totals.h"
#include "tables.h"

struct session;

struct rate {
    __u64 value;
    bool is_frequency; /* else a period */
};

struct session *session_open(const struct session_options *options, struct error *error);
/* Takes NULL too. */
void session_close(struct session *session);

int session_add(struct session *session, const struct target *target, struct error *error);
int session_add_probe(struct session *session, const struct probe *probe, struct error *error);
bool session_add_scope_body(struct session *session, const struct scope_body *body);
/* These two come before any target. The key is one of those of bpf/values.h. */
int session_add_plan(struct session *session, __u32 key, const struct capture_plan *plan,
                     struct error *error);
/* For an event that has no id of its own, but stands for several. */
int session_add_tracepoint(struct session *session, __u64 id, __u64 cookie, struct error *error);
/* With probes: a reference to a file that a target has mapped, each once; NULL if there is no new one. */
struct object *session_next_file(struct session *session);
/* Disabling drains what is left. */
int session_enable(struct session *session, bool enabled, struct error *error);
/* Of a session that is not enabled. */
int session_inspect(struct session *session, struct inspection *inspection, struct error *error);
int session_set_rate(struct session *session, size_t event, struct rate rate, struct error *error);
/* Has the kernel drop samples early; NULL for none. False if this back end cannot. */
bool session_set_filter(struct session *session, const struct task_filter *filter);
/* From now on each sample must reach the script, which does the adding up. */
void session_hand_over(struct session *session, size_t queue);
/* Puts the calling thread in a label scope from now on; 0 for none. */
bool session_set_scope(struct session *session, uint32_t scope);

/* Brings the totals up to now. */
void session_flush(struct session *session);
/* A reference to the current totals. */
struct totals *session_totals(struct session *session);
/* Flushes, and starts new totals. `counts` are as of that moment. */
bool session_cut(struct session *session, struct session_counts *counts);
/* Of one that counts blocks, once it is disabled for good. It must never have been cut. */
struct allocations_outcome session_settle_blocks(struct session *session);
void session_count(struct session *session, struct session_counts *counts);

/* Readable when samples are queued or the targets have exited, until session_poll. */
int session_fd(const struct session *session);
/* True if the targets have exited, and all their samples are in the totals. */
bool session_poll(struct session *session);
