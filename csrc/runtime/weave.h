/* Puts a sample's Lua frames among its native ones. */
#pragma once

#include "runtime/chain.h"

#define MAX_WOVEN_FRAMES (MAX_USER_FRAMES + VM_MAX_ENTRIES)

/* A native stack, leaf first: where each frame was in the process, and what it stands for. */
struct native_stack {
    const __u64 *addresses;
    const struct store_frame *frames;
    size_t count;
};

/* Whether any of the frames is in a file that holds a VM. */
bool weave_is_needed(struct native_stack native);
/*
 * Fills `woven`, root first, and returns how many frames it has. `absence` is the reason to give for a native
 * frame of the interpreter that the chain has nothing for.
 */
size_t weave(struct runtime *runtime, const struct process *process, const struct chain *chain,
             struct native_stack native, const char *absence, struct store_frame woven[MAX_WOVEN_FRAMES]);
