#include "sampler/walk.h"

#include <stdlib.h>

#include "object/unwind/frame_pointer.h"
#include "object/unwind/roots.h"
#include "process/regex_code.h"

typedef struct stack_copy unwind_memory;
#define unwind_read stack_copy_read
#include "unwind.h"

bool unwinder_init(struct unwinder *unwinder, unsigned depth, bool frame_pointers)
{
    struct rulebook *book = &unwinder->book;
    unwinder->depth = depth;
    unwinder->frame_pointers = frame_pointers;
    if (!rulebook_init(book))
        return false;
    unwinder->generated.common =
        rule_block_of(book, (struct unwind_rule){.kind = RULE_FRAME_POINTER, .status = STATUS_JIT_CODE});
    unwinder->generated.asking = rule_block_of(book, (struct unwind_rule){.kind = RULE_ASK});
    unwinder->forced = rule_block_of(
        book, (struct unwind_rule){.kind = RULE_FRAME_POINTER, .status = STATUS_NO_FRAME_POINTER});
    unwinder->unreadable =
        rule_block_of(book, (struct unwind_rule){.kind = RULE_STOP, .status = STATUS_NO_UNWIND_INFO});
    return unwinder->generated.common && unwinder->generated.asking && unwinder->forced &&
           unwinder->unreadable;
}

void unwinder_free(struct unwinder *unwinder)
{
    generated_rules_free(&unwinder->generated);
    free(unwinder->forced);
    free(unwinder->unreadable);
    rulebook_free(&unwinder->book);
}

struct rule_block *unwinder_block(struct unwinder *unwinder, struct process *process,
                                  const struct mapping *mapping, uint64_t address)
{
    if (unwinder->frame_pointers)
        return unwinder->forced;
    if (!mapping->image)
        return generated_block(&unwinder->generated, &unwinder->book, process, address);
    if (mapping->image->kind != IMAGE_ELF)
        return unwinder->unreadable;
    return rules_block(&mapping->image->rules, &unwinder->book, address - mapping->bias);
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

static enum walk_status judge_copy(const struct raw_sample *sample, enum walk_status status)
{
    return status == STATUS_UNREADABLE_MEMORY && !sample->head.copy_is_whole ? STATUS_SHORT_COPY : status;
}

static enum walk_status walk(struct unwinder *unwinder, struct process *process, struct raw_sample *sample)
{
    struct unwind_state *state = &sample->state;
    __u16 *count = &sample->head.user_count, first = *count;
    const struct mapping *mapping = NULL;
    struct rule_block *block = NULL;
    uint64_t block_address = 0;
    bool by_reading_code = false;
    while (*count < unwinder->depth) {
        uint64_t address = unwind_address(state);
        bool is_new = !mapping || (address & ~(BLOCK_BYTES - 1)) != block_address;
        if (is_new && (mapping = process_code_at(process, address)) && !mapping->image && unwinder->step &&
            unwinder->step(unwinder, process, sample)) {
            if (sample->head.status != STATUS_WALKING)
                return judge_copy(sample, sample->head.status);
            mapping = NULL;
            by_reading_code = false;
            continue;
        }
        unwinder->stack_pointers[*count] = state->regs[UW_SP];
        unwinder->frames[(*count)++] = address;
        if (is_new) {
            block_address = address & ~(BLOCK_BYTES - 1);
            if (!mapping)
                return STATUS_NO_MAPPING;
            if (!(block = unwinder_block(unwinder, process, mapping, address)))
                return STATUS_NO_UNWIND_INFO;
            if (unwinder->upload)
                unwinder->upload(unwinder->context, process, block_address, block, *count == first + 1);
        }
        struct unwind_rule rule = *rule_block_find(block, &unwinder->book, address);
        if (rule.kind == RULE_ASK && !state->interrupted && is_planted(mapping, &rule, state)) {
            --*count;
            return STATUS_COMPLETE;
        }
        if (by_reading_code && rule.kind != RULE_SIGNAL && !follows_call(mapping, state->regs[UW_PC])) {
            --*count;
            return STATUS_NO_UNWIND_INFO;
        }
        unwinder->frames[*count - 1] = frame_address(state, &rule);
        by_reading_code = false;
        if (rule.kind == RULE_ASK && object_of(mapping)) {
            rule = rules_ask(&mapping->image->rules, mapping->bias, state, &sample->stack);
            by_reading_code = state->guessed;
        } else if (block == unwinder->generated.asking) {
            rule = regex_code_rule(process, mapping, state, &sample->stack);
        }
        if (rule.kind == RULE_FRAME_POINTER && state->interrupted && !state->code)
            read_code(process, mapping, state);
        if (sample->lacks_registers && !(state->known & UW_BIT(UW_FP)) && object_of(mapping) &&
            (rule.kind == RULE_CFA ? rule.cfa_register == UW_FP : rule.kind == RULE_FRAME_POINTER)) {
            frame_pointer_recover(&mapping->image->rules, mapping->bias, state, &sample->stack);
            by_reading_code = true;
        }
        enum walk_status status = unwind_step(state, &rule, &sample->stack);
        if (status != STATUS_WALKING)
            return judge_copy(sample, status);
    }
    return STATUS_TRUNCATED;
}

void unwinder_finish(struct unwinder *unwinder, struct process *process, struct raw_sample *sample)
{
    memmove(unwinder->frames, sample->user, sample->head.user_count * sizeof *unwinder->frames);
    sample->user = unwinder->frames;
    sample->head.status = walk(unwinder, process, sample);
}
