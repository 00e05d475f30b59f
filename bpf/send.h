/* Sends a finished record, or an unfinished one with a copy of the rest of the stack. */
#pragma once

#include "rings.h"

#define RED_ZONE 128
#define MAX_PROBED_BLOCKS 1024
#define BLOCKS_OF_UNKNOWN_STACK 16
#define BLOCKS_AT_ROOT 16
#define BURST_BYTES (512 << 10)
#define MISS_WAKE_NS 10000000

/* Waking the drain thread costs more than a sample, so it mostly comes by itself, on a timer. */
static __always_inline __u64 wake_flag(int wanted)
{
    __u64 waiting = ring_waiting();
    return wanted || waiting > settings.ring_size / 4 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

static __always_inline __u64 record_size(const struct scratch *work)
{
    __u64 words = work->word_count;
    OPAQUE(words);
    if (words > MAX_RECORD_WORDS)
        words = MAX_RECORD_WORDS;
    return sizeof work->record + 8 * words;
}

GLOBAL int send_record(struct scratch *work)
{
    struct cpu_counts *count = only_value(&counts);
    __u64 wake = wake_flag(work && work->is_urgent);
    void *ring = own_ring();
    if (work && count && bpf_ringbuf_output(ring, &work->record, record_size(work), wake))
        __sync_fetch_and_add(&count->ring_full, 1);
    return 0;
}

#define WORDS_AT_ONCE 8

static long find_nonzero(__u64 index, struct scratch **work)
{
    OPAQUE(index);
    const __u64 *words =
        (const __u64 *)&(*work)->window[8 * WORDS_AT_ONCE * index & (BLOCK_BYTES - 8 * WORDS_AT_ONCE)];
    __u64 bits = 0;
#pragma unroll
    for (int i = 0; i < WORDS_AT_ONCE; i++)
        bits |= words[i];
    return bits ? 1 : 0;
}

/* Code that guards against stack clashes touches each page of a large frame, and leaves it zero. */
GLOBAL int is_blank(struct scratch *work, __u64 address)
{
    enum { ROUNDS = BLOCK_BYTES / 8 / WORDS_AT_ONCE };
    struct scratch *context = work;
    if (!work || bpf_probe_read_user(work->window, BLOCK_BYTES, (void *)address))
        return 1;
    /* The round after the last looks at the first words again. */
    return bpf_loop(ROUNDS + 1, find_nonzero, &context, 0) > ROUNDS;
}

/* Lists a block, unless it is an unused part of a large frame. Returns 1 if no more are wanted. */
static __always_inline long list_block(struct scratch *work, __u64 address, int is_first)
{
    __u8 byte;
    if (!work->elsewhere && bpf_probe_read_user(&byte, 1, (void *)address))
        return !work->stack_top && !is_first;
    if (!work->elsewhere && work->stack_top > work->state.regs[UW_SP] + MAX_COPIED_BLOCKS * BLOCK_BYTES &&
        is_blank(work, address))
        return 0;
    __u64 count = work->record.block_count;
    OPAQUE(count);
    if (count >= MAX_COPIED_BLOCKS || (!work->stack_top && count >= BLOCKS_OF_UNKNOWN_STACK))
        return 1;
    work->block_addresses[count] = address;
    work->record.block_count = count + 1;
    return 0;
}

static long list_from_leaf(__u32 index, struct scratch **context)
{
    struct scratch *work = *context;
    __u64 address = ((work->state.regs[UW_SP] - RED_ZONE) & ~(BLOCK_BYTES - 1)) + index * BLOCK_BYTES;
    if (work->stack_top && address > work->stack_top) {
        work->record.copy_is_whole = 1;
        return 1;
    }
    return list_block(work, address, index == 0) ? 1 : 0;
}

static long list_from_root(__u32 index, struct scratch **context)
{
    struct scratch *work = *context;
    return list_block(work, (work->stack_top & ~(BLOCK_BYTES - 1)) - index * BLOCK_BYTES, 0) ? 1 : 0;
}

struct stack_copying {
    struct scratch *work;
    struct task_struct *other;
    struct bpf_dynptr *out;
    __u64 offset;
};

typedef long block_copier(__u64 index, const struct stack_copying *copying);

static __always_inline long copy_block(__u64 index, const struct stack_copying *copying, int is_of_other)
{
    OPAQUE(index);
    struct stack_block *block =
        bpf_dynptr_data(copying->out, copying->offset + index * sizeof *block, sizeof *block);
    if (!block)
        return 1;
    void *from = (void *)copying->work->block_addresses[index & (MAX_COPIED_BLOCKS - 1)];
    long failed = is_of_other ? bpf_copy_from_user_task(block->bytes, BLOCK_BYTES, from, copying->other, 0)
                              : bpf_probe_read_user(block->bytes, BLOCK_BYTES, from);
    block->address = failed ? 0 : (__u64)from;
    return 0;
}

static long copy_own_block(__u64 index, const struct stack_copying *copying)
{
    return copy_block(index, copying, 0);
}

/* It may sleep, so no other program can even name it. */
static long copy_block_of_other(__u64 index, const struct stack_copying *copying)
{
    return copy_block(index, copying, 1);
}

/* Returns 0 if the ring has no room. `other` is the task if it is not the current one. */
static __always_inline int send_with_stack(struct scratch *work, struct task_struct *other,
                                           block_copier *copy)
{
    struct shared *common = only_value(&shared);
    struct scratch *context = work;
    if (!common)
        return 0;
    if (work->stack_top - work->state.regs[UW_SP] > MAX_FRAME_SIZE)
        work->stack_top = 0;
    bpf_loop(MAX_PROBED_BLOCKS, list_from_leaf, &context, 0);
    /* A stack that is too large mostly has one vast frame, of which the walk needs only the far end. */
    if (work->stack_top && !work->record.copy_is_whole) {
        if (work->record.block_count > MAX_COPIED_BLOCKS - BLOCKS_AT_ROOT)
            work->record.block_count = MAX_COPIED_BLOCKS - BLOCKS_AT_ROOT;
        bpf_loop(MAX_PROBED_BLOCKS, list_from_root, &context, 0);
    }

    __u64 offset = record_size(work) + sizeof work->state;
    __u64 size = offset + work->record.block_count * sizeof(struct stack_block);
    struct bpf_dynptr out;
    /* Copies leave a quarter of the ring to the samples that need none. */
    if (ring_waiting() + size > settings.ring_size / 4 * 3)
        return 0;
    if (bpf_ringbuf_reserve_dynptr(own_ring(), size, 0, &out)) {
        bpf_ringbuf_discard_dynptr(&out, 0);
        return 0;
    }
    bpf_dynptr_write(&out, 0, &work->record, record_size(work), 0);
    bpf_dynptr_write(&out, offset - sizeof work->state, &work->state, sizeof work->state, 0);
    bpf_loop(MAX_COPIED_BLOCKS, copy, &(struct stack_copying){work, other, &out, offset}, 0);
    /* A copy that falls short loses frames until the next rules are uploaded, so it cannot wait. */
    __u64 waited = work->record.time - common->last_wake;
    int is_burst = waited > MISS_WAKE_NS / 20 && ring_waiting() > BURST_BYTES;
    int is_stranger = common->is_routine && waited > MISS_WAKE_NS / 20 && !work->record.space;
    int wake =
        !work->record.copy_is_whole || work->is_urgent || waited > MISS_WAKE_NS || is_burst || is_stranger;
    if (wake)
        common->last_wake = work->record.time;
    bpf_ringbuf_submit_dynptr(&out, wake_flag(wake));
    return 1;
}

static __always_inline void send_sample(struct scratch *work, struct task_struct *other, block_copier *copy)
{
    if (work->record.status == STATUS_WALKING) {
        if (send_with_stack(work, other, copy))
            return;
        work->record.block_count = 0;
        work->record.status = STATUS_RATE_LIMITED;
        if (!work->record.runtime_count)
            work->record.user_count += push_word(work, unwind_address(&work->state));
    }
    send_record(work);
}
