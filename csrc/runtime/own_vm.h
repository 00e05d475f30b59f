/*
 * Exact Lua frames for a thread that profiles itself, without BPF. An event sends the thread a signal with
 * each sample, and the handler walks the VM before the thread runs on. The signal is SIGURG, which does
 * nothing by default, and is borrowed only from a host that does not use it.
 */
#pragma once

#include "runtime/memory.h"

struct own_vm;

/* For the calling thread. NULL if the signal is in use or blocked, or memory has run out. */
struct own_vm *own_vm_open(void);
/* Takes NULL too. Its events must have been closed. */
void own_vm_close(struct own_vm *own);
pid_t own_vm_thread(const struct own_vm *own);
/* Makes an event send the signal. */
bool own_vm_listen(const struct own_vm *own, int event);

/* The rest is for whoever drains the samples. Walks begin once the VM is known. */
void own_vm_describe(struct own_vm *own, const struct vm_info *info);
/* Samples up to this time have had their walks, or never will. */
uint64_t own_vm_horizon(const struct own_vm *own, uint64_t now);
/* The entries of a sample, until the next call; NULL if there was no walk at just those registers. */
const struct vm_entry *own_vm_take(struct own_vm *own, uint64_t time, const __u64 *regs, size_t *count);
