#include "sampler/ptrace/capture.h"

#include <stddef.h>

#define RED_ZONE (UW_CALL_PUSH ? 128 : 0)

void capture_registers(struct raw_sample *sample, const __u64 regs[UW_REGISTERS], __u64 known)
{
    struct unwind_state *state = &sample->state;
    *sample =
        (struct raw_sample){.head = {.kind = RECORD_SAMPLE, .source = SOURCE_EVENT, .status = STATUS_WALKING},
                            .user = &state->regs[UW_PC],
                            .lacks_registers = known != UW_ALL,
                            .state = {.known = known, .address_mask = user_address_mask(), .interrupted = 1}};
    memcpy(state->regs, regs, sizeof state->regs);
    sample->arguments = sample->kernel = sample->runtime = sample->user;
    if (UW_IS_32_BIT(regs)) {
        sample->head.user_count = 1;
        sample->head.status = STATUS_UNSUPPORTED_ABI;
    }
}

uint64_t capture_start(uint64_t sp)
{
    return (sp - RED_ZONE) & ~255ULL;
}

static bool add_part(struct capture *capture, uint64_t start, uint64_t size)
{
    struct stack_copy *stack = &capture->sample.stack;
    uint8_t *bytes = capture->bytes + capture->used;
    ssize_t got = stack->count < MAX_COPIED_BLOCKS && size <= sizeof capture->bytes - capture->used
                      ? reader_read(capture->reader, start, bytes, size)
                      : 0;
    if (got <= 0)
        return false;
    stack->parts[stack->count++] = (struct stack_part){start, (uint64_t)got, bytes};
    capture->used += (size_t)got;
    return true;
}

static void copy_first_part(struct capture *capture, struct reader *reader, uint64_t top, uint64_t longest)
{
    uint64_t sp = capture->sample.state.regs[UW_SP], start = capture_start(sp);
    uint64_t size = top > sp && top - start < longest ? top - start : longest;
    capture->reader = reader;
    capture->used = capture->unreadable = 0;
    if (!add_part(capture, start, size)) /* it may have begun in a guard page */
        add_part(capture, sp, size);
}

void capture_stack(struct capture *capture, struct reader *reader, uint64_t top)
{
    copy_first_part(capture, reader, top, LONGEST_CAPTURE);
}

static bool extend(struct stack_copy *stack, uint64_t address)
{
    struct capture *capture = (struct capture *)((char *)stack - offsetof(struct raw_sample, stack));
    uint64_t block = address & ~(BLOCK_BYTES - 1);
    if (block != capture->unreadable && add_part(capture, block, CAPTURE_PART))
        return true;
    capture->sample.head.copy_is_whole = stack->count < MAX_COPIED_BLOCKS;
    capture->unreadable = block;
    return false;
}

void capture_lazily(struct capture *capture, struct reader *reader, uint64_t top)
{
    copy_first_part(capture, reader, top, CAPTURE_PART);
    capture->sample.stack.extend = extend;
    capture->cache.count = 0;
    reader->cache = &capture->cache;
}

void capture_end(struct capture *capture)
{
    capture->sample.stack.extend = NULL;
    capture->reader->cache = NULL;
}
