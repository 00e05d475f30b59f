/* The runtimes' BPF programs, each loaded when its runtime is first found. */
#pragma once

#include "sampler/bpf/kernel_probes.h"

/* Zeroed, it is ready. The tables of walkers hold the programs, so there is nothing to close. */
struct walkers {
    unsigned loaded; /* a bit for each runtime */
    uint8_t failures[MAX_RUNTIMES];
};

/* May be called from another thread than the programs' other users. */
bool walkers_load(struct walkers *walkers, const struct bpf_programs *programs,
                  const struct kernel_probes *kernel_probes, size_t runtime);
