#include "sampler/walk.h"

#include <stdlib.h>

#include "object/unwind/roots.h"

typedef struct stack_copy unwind_memory;
#define unwind_read stack_copy_read
#include "unwind.h"

bool walker_init(struct walker *walker, unsigned depth, bool frame_pointers)
{
    struct rulebook *book = &walker->book;
    walker->depth = depth;
    walker->frame_pointers = frame_pointers;
    if (!rulebook_init(book))
        return false;
    walker->generated.common =
        rule_block_of(book, (struct unwind_rule){.kind = RULE_FRAME_POINTER, .status = STATUS_JIT_CODE});
    walker->forced = rule_block_of(
        book, (struct unwind_rule){.kind = RULE_FRAME_POINTER, .status = STATUS_NO_FRAME_POINTER});
    walker->unreadable =
        rule_block_of(book, (struct unwind_rule){.kind = RULE_STOP, .status = STATUS_NO_UNWIND_INFO});
    return walker->generated.common && walker->forced && walker->unreadable;
}

void walker_free(struct walker *walker)
{
    generated_rules_free(&walker->generated);
    free(walker->forced);
    free(walker->unreadable);
    rulebook_free(&walker->book);
}

static struct rule_block *block_at(struct walker *walker, struct process *process,
                                   const struct mapping *mapping, uint64_t address)
{
    if (walker->frame_pointers)
        return walker->forced;
    if (!mapping->image)
        return generated_block(&walker->generated, &walker->book, process, address);
    if (mapping->image->kind != IMAGE_ELF)
        return walker->unreadable;
    return rules_block(&mapping->image->rules, &walker->book, address - mapping->bias);
}

static const struct object *object_of(const struct mapping *mapping)
{
    return mapping->image ? mapping->image->rules.object : NULL;
}

/* A return address that was found by reading code must itself follow a call. */
static bool follows_call(const struct mapping *mapping, uint64_t pc)
{
    return !object_of(mapping) || roots_follows_call(object_of(mapping), pc - mapping->bias);
}

/* After a guess, a function's address on the stack may be a mere pointer to it. */
static bool is_planted(const struct mapping *mapping, const struct unwind_rule *rule,
                       const struct unwind_state *state)
{
    return rule->flags & IS_PLANTED ||
           (!state->guessed && object_of(mapping) &&
            roots_is_planted(&mapping->image->rules, state->regs[UW_PC] - mapping->bias));
}

static void read_code(struct process *process, const struct mapping *mapping, struct unwind_state *state)
{
    if (object_of(mapping))
        object_read(object_of(mapping), state->regs[UW_PC] - mapping->bias, &state->code, sizeof state->code);
    else
        reader_read(&process->reader, state->regs[UW_PC], &state->code, sizeof state->code);
}

static enum walk_status walk(struct walker *walker, struct process *process, struct raw_sample *sample)
{
    struct unwind_state *state = &sample->state;
    __u16 *count = &sample->head.user_count, first = *count;
    const struct mapping *mapping = NULL;
    struct rule_block *block = NULL;
    uint64_t block_address = 0;
    bool by_reading_code = false;
    while (*count < walker->depth) {
        uint64_t address = unwind_address(state);
        walker->stack_pointers[*count] = state->regs[UW_SP];
        walker->frames[(*count)++] = address;
        if (!mapping || (address & ~(BLOCK_BYTES - 1)) != block_address) {
            block_address = address & ~(BLOCK_BYTES - 1);
            if (!(mapping = process_code_at(process, address)))
                return STATUS_NO_MAPPING;
            if (!(block = block_at(walker, process, mapping, address)))
                return STATUS_NO_UNWIND_INFO;
            if (walker->upload)
                walker->upload(walker->context, process, block_address, block, *count == first + 1);
        }
        struct unwind_rule rule = *rule_block_find(block, &walker->book, address);
        if (rule.kind == RULE_ASK && !state->interrupted && is_planted(mapping, &rule, state)) {
            --*count;
            return STATUS_COMPLETE;
        }
        if (by_reading_code && rule.kind != RULE_SIGNAL && !follows_call(mapping, state->regs[UW_PC])) {
            --*count;
            return STATUS_NO_UNWIND_INFO;
        }
        walker->frames[*count - 1] = frame_address(state, &rule);
        by_reading_code = false;
        if (rule.kind == RULE_ASK && object_of(mapping)) {
            rule = rules_ask(&mapping->image->rules, mapping->bias, state, &sample->stack);
            by_reading_code = state->guessed;
        }
        if (rule.kind == RULE_FRAME_POINTER && state->interrupted && !state->code)
            read_code(process, mapping, state);
        enum walk_status status = unwind_step(state, &rule, &sample->stack);
        if (status != STATUS_WALKING)
            return status == STATUS_UNREADABLE_MEMORY && !sample->head.copy_is_whole ? STATUS_SHORT_COPY
                                                                                     : status;
    }
    return STATUS_TRUNCATED;
}

void walker_finish(struct walker *walker, struct process *process, struct raw_sample *sample)
{
    memmove(walker->frames, sample->user, sample->head.user_count * sizeof *walker->frames);
    sample->user = walker->frames;
    sample->head.status = walk(walker, process, sample);
}
