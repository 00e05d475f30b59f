/*
 * Probes of the kernel's functions, by fentry or else by kprobes. A program of the first kind is verified for
 * one function, and can hand over only to others that are. So each has its own programs, and its own walkers.
 */
#pragma once

#include "sampler/bpf/programs.h"

struct kernel_probe {
    char function[256];
    struct settings settings;
    bool by_fentry;
    struct bpf_object *object;
    struct bpf_link *links[2];
    int program, walkers;
};

/* Zeroed, it is ready. It does not change once there are targets, and so walkers to load. */
struct kernel_probes {
    struct kernel_probe items[MAX_KERNEL_PROBES];
    size_t count;
};

int kernel_probes_add(struct kernel_probes *probes, const struct bpf_programs *programs,
                      const struct probe *probe, struct error *error);
/* Has an object's program for the start of this probe's calls loaded, or for their end. NULL with errno set.
 */
struct bpf_program *kernel_probe_choose(const struct kernel_probe *probe, struct bpf_object *object,
                                        bool is_end);
void kernel_probes_close(struct kernel_probes *probes);
