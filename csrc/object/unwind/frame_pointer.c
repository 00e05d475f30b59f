#include "object/unwind/frame_pointer.h"

#include <stdlib.h>

#include "object/code/code.h"
#include "object/elf/fde.h"

#define MAX_INSTRUCTIONS 16384
#define LONGEST_SEARCH (256 << 10)
#define DIRECT_CALL_SIZE 5

/* What is known of the distance from the stack pointer up to the frame pointer; a true one is more than
 * these. */
enum { UNSET = 1, VARIABLE, ZERO_DISTANCE };

struct search {
    const struct object *object;
    struct fde function;
    struct table distances; /* by address */
    address_list pending;
    uint64_t at_calls; /* the same at each call so far; VARIABLE if not, and 0 before the first */
};

static void visit(struct search *search, uint64_t address, uint64_t distance)
{
    uint64_t before = table_get(&search->distances, address);
    if (address < search->function.start || address >= search->function.end ||
        (before && (distance != VARIABLE || before == VARIABLE)) ||
        search->distances.count >= MAX_INSTRUCTIONS)
        return;
    if (table_put(&search->distances, address, distance))
        (void)vector_push(&search->pending, address);
}

static void follow(struct search *search, uint64_t address)
{
    uint8_t code[MAX_INSTRUCTION_SIZE];
    struct effect effect;
    uint64_t distance = table_get(&search->distances, address);
    if (!effect_decode(code, object_read(search->object, address, code, sizeof code), address, &effect))
        return;
    if (distance == UNSET && effect.fp.use == USE_POINTED)
        distance = ZERO_DISTANCE + (uint64_t)effect.fp.place;
    else if (distance >= ZERO_DISTANCE && !effect.sets_sp &&
             effect.growth >= ZERO_DISTANCE - (int64_t)distance)
        distance += (uint64_t)effect.growth;
    else if (distance != UNSET)
        distance = VARIABLE;
    if (effect.flow.kind == FLOW_CALL && distance != UNSET)
        search->at_calls = !search->at_calls || search->at_calls == distance ? distance : VARIABLE;
    if (effect.flow.kind == FLOW_BRANCH || (effect.flow.kind == FLOW_JUMP && !effect.flow.is_indirect))
        visit(search, effect.flow.target, distance);
    if (effect.flow.kind == FLOW_NEXT || effect.flow.kind == FLOW_CALL || effect.flow.kind == FLOW_BRANCH)
        visit(search, address + effect.flow.size, distance);
}

/* By following the function from its start. A case of a switch is not reached, but has the frame of the rest.
 */
static uint64_t distance_at(const struct object *object, struct fde function, uint64_t address)
{
    struct search search = {object, function, .at_calls = 0};
    visit(&search, function.start, UNSET);
    while (search.pending.count)
        follow(&search, search.pending.items[--search.pending.count]);
    uint64_t distance = table_get(&search.distances, address);
    table_clear(&search.distances);
    free(search.pending.items);
    return distance ? distance : search.at_calls ? search.at_calls : VARIABLE;
}

/* A frame whose size varies ends at the first return address that a call of this very function has left. */
static uint64_t find_record(const struct object *object, uint64_t bias, uint64_t function, uint64_t sp,
                            struct stack_copy *stack)
{
    uint64_t size = UW_CALL_PUSH ? DIRECT_CALL_SIZE : 4, word;
    for (uint64_t at = sp; at - sp < LONGEST_SEARCH && stack_copy_read(stack, at + 8, &word) == 0; at += 16) {
        uint8_t code[DIRECT_CALL_SIZE];
        struct flow flow;
        uint64_t call = word - bias - size;
        const struct segment *text = object_segment_at(object, call);
        if (text && text->executable &&
            flow_decode(code, object_read(object, call, code, size), call, &flow) && flow.kind == FLOW_CALL &&
            !flow.is_indirect && flow.target == function)
            return at;
    }
    return 0;
}

void frame_pointer_recover(struct rules *rules, uint64_t bias, struct unwind_state *state,
                           struct stack_copy *stack)
{
    uint64_t address = state->regs[UW_PC] - bias, sp = state->regs[UW_SP];
    struct fde function;
    if (!fde_find(rules->object, unwind_address(state) - bias, &function))
        return;
    fde_free(&function);
    uint64_t distance = table_get(&rules->frame_sizes, address);
    if (!distance)
        table_put(&rules->frame_sizes, address, distance = distance_at(rules->object, function, address));
    uint64_t found = distance >= ZERO_DISTANCE ? sp + distance - ZERO_DISTANCE
                                               : find_record(rules->object, bias, function.start, sp, stack);
    if (found) {
        state->regs[UW_FP] = found;
        state->known |= UW_BIT(UW_FP);
    }
}
