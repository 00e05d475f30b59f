/* The maps that all programs share, and the working memory of one sample. User space sets the sizes that are
 * missing here. */
#pragma once

#include "kernel.h"

#define CACHE_ENTRIES 1024
#define MAX_INTERPRETER_FRAMES 64

struct cached_rule {
    __u64 address;
    __u32 space;
    struct unwind_rule rule;
};

/* A native frame of a VM's interpreter, with all that it takes to walk on from there. */
struct interpreter_frame {
    __u64 pc, sp, fp, aux, known;
    __u64 caller_sp; /* `sp` again if the caller was not found */
    __u16 vm;        /* an index into the process's */
    __u16 depth;     /* how many native frames it has called */
    __u16 interrupted, guessed;
};

/* What the native walk leaves for the VMs' walkers, and what they make. */
struct vm_work {
    __u64 regs[UW_REGISTERS]; /* as they were interrupted */
    __u32 frame_count;
    __u8 innermost[MAX_VMS]; /* 1 + the index of each VM's first frame; 0 if it has none */
    __u32 next;              /* the VM whose turn it is */
    __u32 word_count;
    __u8 is_at_generated_code; /* that is where the native walk has stopped */
    __u8 walks_on;             /* a walker has moved the native walk on, and wants another turn after it */
    __u8 times_walked_on;
    struct interpreter_frame frames[MAX_INTERPRETER_FRAMES]; /* leaf first */
    __u32 stack_pointers[MAX_USER_FRAMES];                   /* the low half of each native frame's */
    __u64 words[MAX_RUNTIME_WORDS];
};

struct scope_key {
    struct process_key process;
    __u64 scope, owner; /* the latter is a thread's id or a goroutine */
    __u64 place;
};

struct scope_search {
    struct scope_key key;
    __u64 place, caller, count, distance;
};

struct row_search {
    __u64 row, left, offset;
};

/* All of a walk's state lives here, not in registers, so the verifier has few paths to tell apart. */
struct scratch {
    __u64 owner; /* 0 while it is free */
    __u32 word_count;
    __u32 elsewhere; /* the task is not the current one */
    __u32 is_urgent; /* the record cannot wait for the drain thread's timer */
    __u32 index;     /* in the map */
    __u64 is_walked; /* an event's native walk has begun */
    struct process_info info;
    __u64 stack_top; /* 0 if unknown */
    __u64 window_address, window_size;
    struct row_search search;
    struct capture_machine machine;
    struct scope_search scope;
    __u64 tested, matched, outcomes; /* of a filter's tests of values */
    struct unwind_state state;
    struct sample_record record;
    __u64 words[MAX_RECORD_WORDS];
    __u8 window[BLOCK_BYTES];
    __u64 block_addresses[MAX_COPIED_BLOCKS];
    struct cached_rule cache[CACHE_ENTRIES];
    struct vm_work vms;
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

static __always_inline void *only_value(void *map)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(map, &zero);
}

/* Linux 6.1 takes no key or value of a map from memory that a global function was given. NULL stays NULL. */
static __always_inline struct scratch *found_anew(const struct scratch *work)
{
    __u32 index = work ? work->index : ~0U;
    return bpf_map_lookup_elem(&scratch, &index);
}

static __always_inline void read_code(struct unwind_state *state)
{
    if (state->interrupted)
        bpf_probe_read_user(&state->code, sizeof state->code, (void *)state->regs[UW_PC]);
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
