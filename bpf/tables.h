/* What user space tells the BPF programs, and what they count. */
#pragma once

#include "fields.h"
#include "thinning.h"
#include "wire.h"

#define MAX_RULES (1 << 15)
#define MAX_ROWS (1 << 19)
#define MAX_FILTER_TESTS 8
#define MAX_FILTER_RANGES 8
#define SCRATCH_SLOTS 4
#define MAX_RINGS 8
#define MAX_FILE_MAPPINGS 16

/* The key of a target is its id in the profiler's PID namespace. */
enum target_flag {
    TARGET_PROCESS = 1 << 0,
    TARGET_THREAD = 1 << 1,
};

/* What the kernel knows of an address space. */
struct process_info {
    __u32 space; /* changes whenever code is replaced */
    __u16 vm_count;
    __u16 vm_flags; /* those of any of them */
    struct vm_place vms[MAX_VMS];
};

/* Code whose rules are those of its file, and so are taught once for all processes. */
struct file_mapping {
    __u64 start, bias;
    __u32 size, file;
};

struct process_entry {
    struct process_info info;
    struct file_mapping mappings[MAX_FILE_MAPPINGS]; /* a space only ever adds to them */
};

/* An address in a file; or for any other code, in a space. One of the two is 0. */
struct block_key {
    __u64 address;
    __u32 space, file;
};

/* A block of code's rows, sorted. The first has offset 0. */
struct block_rows {
    __u32 first, count;
};

struct rule_row {
    __u16 offset, rule;
};

enum filter_field {
    FIELD_PID,
    FIELD_TID,
    FIELD_UID,
    FIELD_CPU,
    FIELD_KERNEL,
    FIELD_CGROUP,
    FIELD_COMM,
    FIELD_VALUE
};

struct filter_test {
    __u32 field, name; /* the latter of a value */
    /* A glob as an automaton. Bit n: the pattern's first n characters other than stars have matched. */
    __u64 stars, accept;
    __u64 letters[256];
    struct {
        __u64 low, count;
    } ranges[MAX_FILTER_RANGES];
};

/* Any boolean function of a few tests: their results, as bits, index its truth table. */
struct task_filter {
    __u32 test_count, tests_values;
    __u8 truth[1 << MAX_FILTER_TESTS]; /* the second bit is for when a value is not known yet */
    struct filter_test tests[MAX_FILTER_TESTS];
};

/* Fixed before loading, so that the verifier and the JIT drop what is not used. */
struct settings {
    __u64 address_mask;
    __u64 ring_size;
    __u32 pid_namespace; /* its inode; 0 for the machine's own */
    __u32 slots;         /* scratch spaces for each CPU */
    __u32 depth;
    __u32 ring_mask; /* one less than the number of rings */
    struct kernel_offsets offsets;
    __u8 kernel_stacks, user_stacks, follow, preempted, runtimes;
    __u8 calls, values, end_values, scopes;
    __u8 precise;                     /* some event is */
    __u8 with_address;                /* a bit for each event */
    __u32 kernel_cookie, kernel_slot; /* of the programs of one kernel function */
};

/* One map value, mapped into user space, which writes it without system calls. */
struct shared {
    __u32 enabled;
    __u32 all, threads, cgroups; /* which kinds of target there are */
    __u32 own_tid;               /* the drain thread */
    __u32 oldest_space;          /* the rows of earlier ones have been overwritten */
    __u32 filter;                /* 0 for none, else 1 + an index: a change fills the idle one */
    __u32 zero;
    struct event_rate {
        __u64 period;   /* that was asked for; 0 for a frequency */
        __u64 tick;     /* how often a clock really fires; 0 for other events */
        __u64 interval; /* between samples, of an event that is to be paced; else 0 */
    } rates[MAX_SAMPLED_EVENTS];
    struct filter_test target_cgroups;
    struct task_filter filters[2];
    __u64 last_wake;
    __u64 is_routine;    /* mappings do not wake the drain thread, so a new process's first sample is to */
    __u64 last_lost_end; /* when the end of a wait or call last found the ring full */
    struct vm_settings vm_settings[MAX_VM_SETTINGS];
    struct unwind_rule rules[MAX_RULES];
    struct rule_row rows[MAX_ROWS];
};

struct cpu_counts {
    __u64 taken; /* samples of the targets */
    __u64 filtered;
    __u64 ring_full;
    __u64 busy;      /* no scratch space was free */
    __u64 untracked; /* children that the table of targets had no room for */
    __u64 spent;     /* nanoseconds, on the samples that were kept */
    __u64 running;   /* the task that the last switch was to */
    struct thinning thinning[MAX_SAMPLED_EVENTS];
    struct pacing pacing[MAX_SAMPLED_EVENTS];
};

/*
 * The kernel takes long to close an event, so many probes share one, and a site is known by its offset in
 * its page. The ends of several functions may be at one site, and then take turns.
 */
#define SITE_MASK 0xfffU
#define MAX_TURNS 256
#define SITE_KEY(set, turn, offset) (((set)*MAX_TURNS + (turn)) << 12 | ((offset)&SITE_MASK))
#define MAX_SITES (1 << 16)

/* A probe's cookie is its number and these. */
#define PROBE_NUMBER(cookie) ((cookie)&0xff)
enum probe_flag {
    PROBE_RETURNS = 1 << 8, /* a sample lasts until the call ends */
    PROBE_NO_STACK = 1 << 9,
    PROBE_GO = 1 << 10,
    PROBE_LOOPS = 1 << 11,        /* the function jumps to its own start */
    PROBE_OPEN = 1 << 12,         /* it may end by a jump to where there is no probe */
    PROBE_TRAMPOLINE = 1 << 13,   /* the kernel's return probe sees it end */
    PROBE_END = 1 << 14,          /* these places are where it ends, not where it starts */
    PROBE_AFTER_RETURN = 1 << 15, /* and the return has been made */
    PROBE_VALUES = 1 << 16,       /* it has a plan */
    PROBE_END_VALUES = 1 << 17,   /* and one for its end */
    PROBE_BY_THREAD = 1 << 18,    /* it ends at another probe, in whichever frame */
    PROBE_SCOPE = 1 << 19,        /* it makes no samples, but labels others */
};
/* What a probe is to csrc/sampler/allocations. The bell is heard at once, and even while sampling is paused.
 */
enum probe_role { ROLE_OF_SAMPLES, ROLE_BELL, ROLE_STACK, ROLE_CLOSE, ROLE_COLLECT };
#define PROBE_ROLE_SHIFT 20
#define PROBE_ROLE_OF(cookie) ((cookie) >> PROBE_ROLE_SHIFT & 7)
#define PROBE_SCOPE_SHIFT 24
#define PROBE_SCOPE_OF(cookie) ((cookie) >> PROBE_SCOPE_SHIFT & 0xff)

#define MAX_CALLS (1 << 16)
#define MAX_DISPLACED_CALLS (1 << 14)
#define MAX_KERNEL_PROBES 16
#define MAX_SCOPE_LEVELS 64
#define MAX_SCOPED_THREADS 4096
