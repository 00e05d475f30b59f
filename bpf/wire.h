/* The records that the BPF programs send through the ring. */
#pragma once

#include "rule.h"
#include "values.h"
#include "vms.h"

#define MAX_KERNEL_FRAMES 127
#define MAX_COPIED_BLOCKS 64
#define MAX_SECTION_WORDS 2048
#define MAX_RUNTIME_WORDS (2 * (1 + MAX_SECTION_WORDS)) /* of all sections */
#define PROBE_ARGUMENTS 6
#define PROBE_WORDS (PROBE_ARGUMENTS + 1) /* then, with PROBE_OPEN, the return address */
#define MAX_SAMPLED_EVENTS 8
#define COMM_SIZE 16
#define MAX_RECORD_WORDS (MAX_DATA_WORDS + MAX_KERNEL_FRAMES + MAX_USER_FRAMES + MAX_RUNTIME_WORDS + 1)

enum record_kind {
    RECORD_SAMPLE = 1,
    RECORD_START, /* a sample whose weight is the time until its RECORD_END */
    RECORD_END,
    RECORD_WAKER, /* of the thread that ends a wait; its one word of data is the other's id */
};

enum sample_source {
    SOURCE_EVENT,
    SOURCE_BLOCKED,
    SOURCE_PROBE, /* plus the probe's number */
};

/* An address space. A pid alone is reused, and outlives exec. */
struct process_key {
    __u64 start_time;
    __u32 pid;
    __u32 exec_id;
};

/*
 * Followed by words: data (a probe's arguments, then values), kernel frames and user frames (both leaf
 * first), and a section from each VM that was running. If the status is STATUS_WALKING, a struct unwind_state
 * and stack blocks follow, for user space to finish the walk from. In place of kernel frames, a precise
 * event in user mode has its own address, which may lie a little before the interrupt's.
 */
struct sample_record {
    __u8 kind, source, status;
    union {
        __u8 task_state; /* of a blocked thread: the letter that ps shows */
        __u8 event;      /* of an event's sample: which of the session's */
    };
    __u32 tid;
    __u64 time;
    __u64 weight; /* of a wait or a call: what pairs it with its end */
    struct process_key process;
    __u64 cgroup;
    __u32 uid;
    __u32 space; /* whose rules the walk used; 0 if none */
    __u32 lost;  /* how many records this CPU has lost so far */
    __u16 cpu;
    __u16 data_count, user_count, runtime_count;
    __u8 kernel_count, block_count;
    __u8 copy_is_whole; /* the blocks reach the top of the stack */
    __u8 in_kernel;
    char comm[COMM_SIZE];
};

struct stack_block {
    __u64 address; /* 0 if it could not be read */
    __u8 bytes[BLOCK_BYTES];
};

#define MAX_RECORD_BYTES                                                                                     \
    (sizeof(struct sample_record) + 8UL * MAX_RECORD_WORDS + sizeof(struct unwind_state) +                   \
     MAX_COPIED_BLOCKS * sizeof(struct stack_block))

/* The result of blocked time. */
enum wait_end {
    WAIT_RUNS,
    WAIT_CANCELLED, /* its start is not to be trusted */
    WAIT_WOKEN,     /* from now on it waits for a CPU */
};

/* That of a call may be followed by values. */
struct end_record {
    __u8 kind, source;
    __u16 lacks_result;
    __u32 tid;
    __u64 time;
    __u64 key;
    __u64 result;
    union {
        __u64 start; /* of a call */
        __u64 ago;   /* how long before `time` a wait ended, if that was not seen */
    };
};

_Static_assert(sizeof(struct sample_record) == 88, "no padding, which would leak kernel memory");
_Static_assert(sizeof(struct end_record) == 40, "no padding");
_Static_assert(sizeof(struct unwind_state) % 8 == 0, "records are whole words");
