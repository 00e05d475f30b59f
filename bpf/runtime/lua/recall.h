/*
 * Spares a walk its search. When a thread's interpreter frames lie where they did, and the states that were
 * found then are running from the same places, there is no room for another.
 */
#pragma once

#include "bpf/runtime/lua_common/program.h"

/* A search can miss a state, in a prologue. So one is trusted after it has been repeated, and not for ever.
 */
#define SEARCHES_TO_TRUST 3
#define SEARCH_EVERY 32

static __always_inline struct vm_finding *finding_of(struct vm_walk *walk)
{
    __u64 slot = walk->shape >> 40;
    OPAQUE(slot);
    return &walk->findings[slot & (VM_FINDINGS - 1)];
}

static long step_by_recall(__u32 index __attribute__((unused)), struct vm_walk **context)
{
    struct vm_walk *walk = *context;
    if (walk->state) {
        vm_next_frame(walk);
        return walk->count >= VM_MAX_ENTRIES ? 1 : 0;
    }
    __u64 next = walk->recalled++;
    OPAQUE(next);
    if (next >= VM_RECALLED_STATES || next >= walk->finding.count || next > walk->state_count)
        return 1;
    vm_try_state(walk, walk->finding.states[next], 0);
    return 0;
}

/* Returns 1 if that has made the whole walk. */
GLOBAL int walk_by_recall(struct vm_walk *walk)
{
    if (!walk || !walk->shape)
        return 0;
    struct vm_finding *finding = finding_of(walk);
    struct vm_walk *context = walk;
    if (finding->shape != walk->shape || finding->streak < SEARCHES_TO_TRUST ||
        finding->streak % SEARCH_EVERY == 0)
        return 0;
    walk->finding = *finding;
    walk->recalled = 0;
    bpf_loop(VM_MAX_STEPS, step_by_recall, &context, 0);
    if (walk->places == finding->places && walk->state_count == finding->count) {
        finding->streak++;
        return 1;
    }
    __builtin_memset(walk->tried, 0, sizeof walk->tried);
    walk->places = walk->state = walk->state_count = 0;
    walk->names_left = VM_NAMED_PROTOTYPES;
    walk->count = 1;
    return 0;
}

GLOBAL int note_finding(struct vm_walk *walk)
{
    if (!walk || !walk->shape)
        return 0;
    struct vm_finding *finding = finding_of(walk);
    __u64 differs = (finding->shape ^ walk->shape) | (finding->places ^ walk->places);
#pragma unroll
    for (__u32 i = 0; i < VM_RECALLED_STATES; i++) {
        differs |= i < walk->state_count ? finding->states[i] ^ walk->states[i] : 0;
        finding->states[i] = walk->states[i];
    }
    int is_whole =
        walk->state_count - 1 < VM_RECALLED_STATES && !walk->entries[0].flags && walk->count < VM_MAX_ENTRIES;
    finding->streak = !is_whole ? 0 : differs ? 1 : finding->streak + 1;
    finding->shape = walk->shape;
    finding->places = walk->places;
    finding->count = walk->state_count;
    return 0;
}
