/* Attaches a session to what the script names, and knows when all of that has exited. */
#pragma once

#include "sampler/backend.h"

struct watched {
    pid_t id;
    int fd; /* a pidfd; -1 for a thread, or if none was to be had */
};

/* A zeroed one is empty. */
struct targets {
    VECTOR(struct watched) watched;
    int_list cgroups;
    struct table attached; /* threads */
    bool any, endless, all;
    bool is_crowded; /* changes are watched on each CPU, and no longer on each thread */
};

int targets_add(struct targets *targets, struct session_parts *parts, struct backend *backend,
                const struct target *target, struct error *error);
bool targets_are_gone(struct targets *targets);
void targets_close(struct targets *targets);
