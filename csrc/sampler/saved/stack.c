#include "sampler/saved/stack.h"

#define COPY_FIELDS (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
#define DEFAULT_CHAIN_LENGTH 127

/* A chain is addresses, leaf first, with a mark before those of each context. */
static void read_chain(struct saved_stack *stack, struct cursor chain, unsigned limit)
{
    struct sample_record *head = &stack->raw.head;
    for (uint64_t context = PERF_CONTEXT_USER; chain.at < chain.end;) {
        uint64_t address = cursor_unsigned(&chain, 8);
        if (address >= PERF_CONTEXT_MAX)
            context = address;
        else if (context == PERF_CONTEXT_KERNEL && head->kernel_count < MAX_KERNEL_FRAMES)
            stack->kernel[head->kernel_count++] = address;
        else if (context != PERF_CONTEXT_USER || head->user_count == MAX_USER_FRAMES)
            head->status = STATUS_TRUNCATED;
        else
            stack->user[head->user_count++] = address;
    }
    for (size_t i = 1; i < head->user_count; i++) /* from a return address into its call */
        stack->user[i]--;
    if (head->kernel_count + head->user_count == limit)
        head->status = STATUS_TRUNCATED;
}

bool saved_stack_read(struct saved_stack *stack, const struct saved_event *event,
                      const struct saved_sample *sample, unsigned misc)
{
    struct raw_sample *raw = &stack->raw;
    struct sample_record *head = &raw->head;
    unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    struct cursor rest = sample->rest;
    *head = (struct sample_record){.status = STATUS_COMPLETE};
    raw->kernel = stack->kernel;
    raw->user = stack->user;
    read_chain(stack, sample->chain, event->max_chain ? event->max_chain : DEFAULT_CHAIN_LENGTH);
    /* A guest's addresses are not those of the process that runs it. */
    bool is_host = mode == PERF_RECORD_MISC_KERNEL || mode == PERF_RECORD_MISC_USER;
    if (is_host && (event->fields & COPY_FIELDS) == COPY_FIELDS) {
        head->user_count = 0;
        sample_decode_user(&rest, event->registers, raw);
    }
    if (mode == PERF_RECORD_MISC_KERNEL) {
        if (!head->kernel_count)
            stack->kernel[head->kernel_count++] = sample->ip;
    } else if (!head->user_count && head->status != STATUS_WALKING) {
        raw->user = stack->user;
        stack->user[head->user_count++] = is_host ? sample->ip : 0;
        head->status = event->fields & PERF_SAMPLE_CALLCHAIN ? STATUS_TRUNCATED : head->status;
    }
    return !rest.failed;
}
