/* A session's probes: which tasks they are armed in, and the places that are added while it runs. */
#pragma once

#include "sampler/backend.h"
#include "sampler/bpf/programs.h"
#include "sampler/bpf/uprobes.h"

struct probes {
    const struct bpf_programs *programs;
    struct session_parts *parts;
    int tracefs; /* -1 if probes cannot be inherited */
    VECTOR(struct uprobes) sets;
    size_t armed; /* the sets after these can still take more sites */
    unsigned flags[MAX_PROBES];
    bool is_everywhere, any_open, must_pin;
    struct table covered; /* processes, where tracefs is not used */
    struct table pinned;  /* processes that have an event of their own */
    struct table callers; /* the return addresses that have been looked at */
    uint64_t changes_seen, next_look;
};

void probes_init(struct probes *probes, const struct bpf_programs *programs, struct session_parts *parts);
/* Arms it in all targets, present and to come, with any that have waited for it. */
int probes_add(struct probes *probes, const struct probe *probe, struct error *error);
int probes_cover(struct probes *probes, const struct subject *subject, struct error *error);
/* To be called when the records up to `time` have been taken. */
void probes_keep_up(struct probes *probes, uint64_t time);
void probes_close(struct probes *probes);
