#include "object/code/sweep.h"

uint32_t sweep_step_at(const struct code_stretch *input, const step_list *steps, uint64_t address)
{
    uint64_t offset = address - input->address;
    size_t low = 0, high = offset < input->size ? steps->count : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (steps->items[middle].offset == offset)
            return (uint32_t)middle;
        if (steps->items[middle].offset < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return NO_STEP;
}

/* No instruction runs across a symbol, which puts the decoding right again after data. */
static bool decode_all(const struct code_stretch *input, step_list *steps)
{
    const address_list *functions = input->functions;
    size_t next = 0;
    bool falls = false;
    for (uint32_t offset = 0; offset < input->size;) {
        struct step step = {.offset = offset, .target = NO_STEP, .is_fallen_into = falls};
        uint64_t address = input->address + offset, room = input->size - offset;
        for (; next < functions->count && functions->items[next] <= address; next++)
            step.is_entry = functions->items[next] == address && !falls;
        if (next < functions->count && functions->items[next] - address < room)
            room = functions->items[next] - address;
        if (UW_CALL_PUSH && !falls && !input->code[offset]) /* the filling between sections */
            step.effect = (struct effect){.flow.size = 1, .is_padding = true};
        else if (!effect_decode(input->code + offset, room, address, &step.effect))
            step.effect = (struct effect){.flow = {.kind = FLOW_TRAP, .size = 1}};
        if (!step.effect.is_padding)
            falls = step.effect.flow.kind == FLOW_NEXT || step.effect.flow.kind == FLOW_BRANCH;
        offset += step.effect.flow.size;
        if (!vector_push(steps, step))
            return false;
    }
    return true;
}

bool sweep(const struct code_stretch *input, step_list *steps)
{
    if (!vector_reserve(steps, input->size / 4) || !decode_all(input, steps))
        return false;
    for (size_t i = 0; i < steps->count; i++) {
        struct step *step = &steps->items[i];
        const struct flow *flow = &step->effect.flow;
        if (!flow->target || flow->is_indirect ||
            (step->target = sweep_step_at(input, steps, flow->target)) == NO_STEP)
            continue;
        struct step *target = &steps->items[step->target];
        if (flow->kind == FLOW_CALL)
            target->is_entry |= !target->is_fallen_into;
        else
            target->is_jumped_to = true;
        target->is_branched_to |= flow->kind == FLOW_BRANCH;
    }
    return true;
}
