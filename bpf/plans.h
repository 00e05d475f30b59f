/* Runs the plan of a probe or a tracepoint, whose values go into the record. */
#pragma once

#include "maps.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct capture_plan));
} plans SEC(".maps");

typedef struct scratch capture_work;

static __always_inline int is_in_kernel(__u8 space, __u64 address)
{
    return space == IN_RECORD || (space == IN_EITHER && address >> 63);
}

static __always_inline const void *address_in(const struct scratch *work, __u8 space, __u64 address)
{
    return (void *)(address + (space == IN_RECORD ? work->machine.record : 0));
}

/* Linux 6.1 loses a bound that was checked on another copy of the number. */
static __always_inline __u64 bounded(__u64 size)
{
    OPAQUE(size);
    return size & (2 * MAX_TEXT_BYTES - 1);
}

static __always_inline long capture_bytes(struct scratch *work, __u8 space, __u64 address, void *into,
                                          __u64 size)
{
    const void *from = address_in(work, space, address);
    return is_in_kernel(space, address) ? bpf_probe_read_kernel(into, bounded(size), from)
                                        : bpf_probe_read_user(into, bounded(size), from);
}

static __always_inline long capture_string(struct scratch *work, __u8 space, __u64 address, void *into,
                                           __u64 size)
{
    const void *from = address_in(work, space, address);
    return is_in_kernel(space, address) ? bpf_probe_read_kernel_str(into, bounded(size), from)
                                        : bpf_probe_read_user_str(into, bounded(size), from);
}

#include "capture.h"

struct plan_run {
    struct scratch *work;
    const struct capture_plan *plan;
};

static long run_step(__u32 index, const struct plan_run *run)
{
    __u64 at = index;
    OPAQUE(at);
    if (at < MAX_PLAN_STEPS)
        capture_step(run->work, &run->plan->steps[at]);
    return 0;
}

GLOBAL int run_plan(struct scratch *work, __u32 key)
{
    OPAQUE(key); /* or the compiler keeps it in the caller's frame */
    __u32 own_key = key;
    struct plan_run run = {work, settings.values ? bpf_map_lookup_elem(&plans, &own_key) : NULL};
    if (!work || !run.plan)
        return 0;
    work->machine.has_failed = 0;
    bpf_loop(run.plan->step_count, run_step, &run, 0);
    return 0;
}

static __always_inline void add_word(struct scratch *work, struct value value, __u64 word)
{
    __u64 at = work->word_count;
    OPAQUE(at);
    if (at < MAX_DATA_WORDS - 1) {
        value.size = sizeof word;
        work->words[at + 1] = word;
        add_value(work, at, value);
    }
}

static long look_at_area(struct task_struct *task __attribute__((unused)), void *area, __u64 *hint)
{
    *hint = KERNEL_READ(area, area_file) ? MAPPING_FILE : MAPPING_ANONYMOUS;
    return 0;
}

#define NO_SUCH_AREA (-2)

/* The drain knows what was mapped, but the kernel tells it of no munmap or mremap. */
static __always_inline void add_address(struct scratch *work, struct task_struct *task, __u64 address)
{
    __u64 hint = MAPPING_UNKNOWN;
    if (bpf_find_vma(task, address, look_at_area, &hint, 0) == NO_SUCH_AREA)
        hint = MAPPING_NONE;
    __u64 mm = KERNEL_READ(task, task_mm), heap = KERNEL_READ(mm, mm_start_brk);
    if (hint == MAPPING_ANONYMOUS && address - heap < KERNEL_READ(mm, mm_brk) - heap)
        hint = MAPPING_HEAP;
    add_word(work, (struct value){.name = NAME_ADDRESS, .kind = VALUE_INTEGER}, address);
    add_word(work, (struct value){.name = NAME_MAPPING, .kind = VALUE_MAPPING}, hint);
}
