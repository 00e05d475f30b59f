/* User probes: each is attached to each process that was named as a target. */
#pragma once

#include "base/file.h"
#include "sampler/bpf_programs.h"

/* Zeroed, with `programs` set, it is ready. */
struct probes {
    const struct bpf_programs *programs;
    VECTOR(struct probe) probes; /* owns the paths */
    int_list pids;               /* -1 for every process */
    int_list links;
};

int probes_add(struct probes *probes, const struct probe *probe, struct error *error);
int probes_cover(struct probes *probes, pid_t pid, struct error *error);
void probes_close(struct probes *probes);
