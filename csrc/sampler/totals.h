/*
 * What has been recorded since the last cut: stacks, their weights, and the samples that wait for the script.
 * The drain thread writes and the script reads, both under their lock.
 */
#pragma once

#include <pthread.h>

#include "runtime/weave.h"

#define MAX_STACK_FRAMES (MAX_KERNEL_FRAMES + MAX_WOVEN_FRAMES)
#define MAX_TIMELINE (1 << 22)

/* A frame's origin is a struct image, or NULL with one of these as its detail. */
enum { FRAME_KERNEL, FRAME_UNMAPPED, FRAME_SCOPE };

/* All that tells two samples of one stack apart. */
struct labels {
    uint64_t cgroup;
    uint32_t pid, tid, uid;
    uint32_t scopes; /* a stack of FRAME_SCOPE, whose addresses are the numbers of label scopes */
    uint8_t source, status, task_state, in_kernel;
    uint8_t event;
    uint8_t runtime;   /* whose labels have the instance and the unit */
    uint16_t instance; /* 0 if there is none */
    uint32_t unit;     /* a stack of one frame, whose name is the value; or empty */
    uint32_t vm_state;
    uint32_t values; /* the last of a chain of captured ones, or 0 */
    uint32_t waker;  /* 1 + the row of the thread that ended a wait, or 0 */
    char comm[COMM_SIZE];
};

struct row {
    uint32_t labels, stack;
    uint64_t weight, count;
};

struct moment {
    uint64_t time, weight;
    uint32_t row, cpu;
};

struct queued {
    struct moment moment;
    uint32_t sequence, gap; /* its number on its CPU, and how many were lost just before it */
    uint32_t value_words;
    bool has_call;
};

/* What a probe adds to a sample. */
struct call {
    __u64 arguments[PROBE_ARGUMENTS], result;
    bool has_result;
};

struct queue {
    VECTOR(struct queued) samples;
    VECTOR(struct call) calls; /* of the samples that are a probe's, in order */
    VECTOR(__u64) values;
};

struct totals {
    atomic_int references;
    pthread_mutex_t lock;
    struct store store;
    VECTOR(bool) in_vm; /* by stack, from 1 */
    VECTOR(struct labels) labels;
    VECTOR(struct row) rows;
    VECTOR(__u64)
    values; /* of labels. At each one's number is a struct value, after that of the one before */
    struct table label_ids, row_ids, value_ids;
    VECTOR(struct moment) timeline;
    struct queue queue;
    bool is_read; /* the script has asked for samples */
};

struct totals *totals_new(void);
struct totals *totals_ref(struct totals *totals);
void totals_unref(struct totals *totals);

/* A VM's function, or code that was sampled before it was searched for a VM. */
bool totals_may_be_of_vm(const struct store_frame *frame);

/* With the lock held: whether a stack has such a frame. */
static inline bool totals_is_in_vm(const struct totals *totals, uint32_t stack)
{
    return stack != STORE_EMPTY_STACK && totals->in_vm.items[stack - 1];
}

/* With the lock held. These return STORE_FAILED when memory runs out. */
uint32_t totals_push(struct totals *totals, uint32_t stack, struct store_frame frame);
uint32_t totals_add_value(struct totals *totals, uint32_t chain, const struct value *value);
uint32_t totals_row(struct totals *totals, const struct labels *labels, uint32_t stack);
/* Gives a row of earlier totals its place in these, which no other thread has yet. */
uint32_t totals_adopt(struct totals *totals, struct totals *earlier, uint32_t row);
