/* A sample's way from a back end to the totals: its walk is finished, and its stack found or made. */
#pragma once

#include "sampler/drain.h"

/* Walks a thread that stands still, its VMs too. The sample must be the next that is taken. */
void intake_walk_still(struct drain *drain, struct process *process, struct raw_sample *sample);
/* Finishes a sample's walk, and returns its row, which is yet to get its weight; or STORE_FAILED. */
uint32_t intake_row(struct drain *drain, struct process *process, struct raw_sample *sample);
/* Takes a sample, or the start of a pending one. Records of its process up to its time have been applied. */
void intake_sample(struct drain *drain, struct process *process, struct raw_sample *sample);
/* The same for a record of the BPF programs. */
void intake_record(struct drain *drain, struct raw_sample *sample);
