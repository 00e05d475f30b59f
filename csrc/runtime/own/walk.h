/*
 * Exact VM frames for a thread that profiles itself, without BPF. An event sends the thread a signal with
 * each sample, and the handler walks its VMs before the thread runs on.
 */
#pragma once

#include "runtime/vms.h"

struct own_walk;

/* For the calling thread. NULL if the signal is in use or blocked, or memory has run out. */
struct own_walk *own_walk_open(void);
/* Takes NULL too. Its events must have been closed. */
void own_walk_close(struct own_walk *own);
pid_t own_walk_thread(const struct own_walk *own);
/* Makes an event send the signal. */
bool own_walk_listen(const struct own_walk *own, int event);

/* The rest is for whoever drains the samples. A VM is walked from when it is known. */
void own_walk_describe(struct own_walk *own, const struct process_vms *all);
/* Samples up to this time have had their walks, or never will. */
uint64_t own_walk_horizon(const struct own_walk *own, uint64_t now);
/* The sections of a sample, until the next call; NULL if there was no walk at just those registers. */
const __u64 *own_walk_take(struct own_walk *own, uint64_t time, const __u64 *regs, size_t *count);
