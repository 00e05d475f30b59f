/* The maps, and the working memory of one sample. User space sets the sizes that are missing here. */
#pragma once

#include "kernel.h"

#define CACHE_ENTRIES 1024

struct cached_rule {
    __u64 address;
    __u32 space;
    struct unwind_rule rule;
};

/* All of a walk's state lives here, not in registers, so the verifier has few paths to tell apart. */
struct scratch {
    __u64 busy;
    __u32 word_count;
    __u32 elsewhere; /* the task is not the current one */
    __u64 is_urgent; /* the record cannot wait for the drain thread's timer */
    struct process_info info;
    __u64 stack_top; /* 0 if unknown */
    __u64 window_address, window_size;
    __u64 interpreter_sp; /* while stepping out of a frame of a Lua interpreter; else 0 */
    struct unwind_state state;
    struct sample_record record;
    __u64 words[MAX_RECORD_WORDS];
    __u8 window[BLOCK_BYTES];
    __u64 block_addresses[MAX_COPIED_BLOCKS];
    struct cached_rule cache[CACHE_ENTRIES];
    struct vm_walk vm;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct shared));
} shared SEC(".maps");

/* Indexed by CPU and slot: a per-CPU map's values stop at 32 KiB. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct scratch));
} scratch SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu_counts);
} counts SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 1 << 15);
    __type(key, __u32);
    __type(value, __u32);
} targets SEC(".maps");

/* What falls out of these two is uploaded again at the next miss. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, struct process_key);
    __type(value, struct process_info);
} processes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, struct block_key);
    __type(value, struct block_rows);
} blocks SEC(".maps");

static __always_inline void *only_value(void *map)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(map, &zero);
}

/* Returns 0 when there is no room. */
static __always_inline int push_word(struct scratch *work, __u64 word)
{
    __u64 count = work->word_count;
    OPAQUE(count);
    if (count >= MAX_RECORD_WORDS)
        return 0;
    work->words[count] = word;
    work->word_count = count + 1;
    return 1;
}
