#include "object/code/shape.h"

/* The calling convention is trusted: a register that the caller needs is saved before it is changed. */
static bool apply_to_slot(int32_t *slot, struct register_effect effect, int32_t depth)
{
    int64_t place = (int64_t)depth - effect.place;
    if (effect.use == USE_STORED && !*slot && place > UW_CALL_PUSH && place < MAX_FRAME_SIZE)
        *slot = (int32_t)place;
    else if (effect.use == USE_LOADED && *slot && place == *slot)
        *slot = 0;
    else if (effect.use > USE_STORED)
        return *slot;
    return true;
}

enum shape_change shape_apply(struct shape *shape, const struct effect *effect)
{
    if (shape->is_root)
        return SHAPE_FOLLOWS;
    if (!UW_CALL_PUSH && effect->flow.kind == FLOW_CALL && !shape->link_slot)
        return SHAPE_IS_IMPOSSIBLE;
    int64_t depth = shape->depth;
    if (shape->is_framed) {
        if (effect->fp.use != USE_LOADED)
            return effect->fp.use > USE_STORED ? SHAPE_IS_IMPOSSIBLE : SHAPE_FOLLOWS;
        /* It can only be loading the caller's, which tells where the stack pointer is. */
        depth = (int64_t)shape->fp_slot + effect->fp.place;
        shape->is_framed = false;
    } else if (effect->sets_sp) {
        return effect->fp.use == USE_LOADED ? SHAPE_IS_IMPOSSIBLE : SHAPE_IS_LOST;
    }
    int64_t after = depth + effect->growth;
    if (after < UW_CALL_PUSH || after > MAX_FRAME_SIZE ||
        !apply_to_slot(&shape->fp_slot, effect->fp, (int32_t)depth) ||
        !apply_to_slot(&shape->link_slot, effect->link, (int32_t)depth))
        return SHAPE_IS_IMPOSSIBLE;
    if (effect->growth < 0) {
        shape->fp_slot = shape->fp_slot > after ? 0 : shape->fp_slot;
        shape->link_slot = shape->link_slot > after ? 0 : shape->link_slot;
    }
    shape->is_framed = effect->fp.use == USE_POINTED && depth - effect->fp.place == shape->fp_slot &&
                       (UW_CALL_PUSH || shape->link_slot);
    shape->depth = shape->is_framed ? 0 : (int32_t)after;
    return SHAPE_FOLLOWS;
}

bool shape_equals(struct shape a, struct shape b)
{
    return a.depth == b.depth && a.fp_slot == b.fp_slot && a.link_slot == b.link_slot &&
           a.is_framed == b.is_framed && a.is_root == b.is_root;
}

struct unwind_rule shape_rule(struct shape shape)
{
    if (shape.is_root)
        return (struct unwind_rule){.kind = RULE_STOP, .status = STATUS_COMPLETE};
    struct unwind_rule rule = leaf_rule();
    rule.cfa_register = shape.is_framed ? UW_FP : UW_SP;
    rule.cfa_offset = shape.is_framed ? shape.fp_slot : shape.depth;
    rule.fp_offset = -shape.fp_slot;
    rule.places = (shape.fp_slot ? PLACE_AT_CFA : PLACE_SAME) | (UW_CALL_PUSH ? PLACE_LOST : PLACE_SAME) << 4;
    if (shape.link_slot) {
        rule.flags = 0;
        rule.ra = -shape.link_slot;
    }
    return rule;
}
