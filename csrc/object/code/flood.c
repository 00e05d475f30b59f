#include "object/code/flood.h"

#include <stdlib.h>

#include "base/table.h"

#define KEPT UINT32_MAX /* as a step's piece: its attempt is over, and its shape stands */
#define EFFORT_FOR_EACH_STEP 12
#define NEAR 4

/*
 * What can be reached without coming back from a call. A call may never return, and is then followed by
 * unrelated code, so each piece stands or falls by itself.
 */
struct piece {
    uint32_t first, parent; /* a step, and the piece whose call it follows */
    struct shape shape;
    bool is_doubtful; /* it looks as if there is another way here */
    bool is_tried, is_proven, is_refuted, is_suspect, is_kept;
};

struct flood {
    const struct code_stretch *input;
    step_list steps;
    uint64_t effort;
    bool has_failed;
    struct table dead_ends; /* the functions that some call is seen not to come back from */
    /* Of the current attempt. Piece 0 is the parent of the first. */
    VECTOR(struct piece) pieces;
    VECTOR(uint32_t) trail;
    uint32_t origin;
    bool starts_function;
};

static bool is_at_entry(struct shape shape)
{
    return shape_equals(shape, SHAPE_AT_ENTRY);
}

/* Comes to a step with a shape. False if that contradicts what is known. */
static bool arrive(struct flood *flood, uint32_t number, uint32_t at, struct shape shape)
{
    struct step *step = &flood->steps.items[at];
    struct piece *piece = &flood->pieces.items[number];
    if (step->is_entry && flood->trail.count) {
        piece->is_proven |= is_at_entry(shape);
        return is_at_entry(shape);
    }
    if (!step->piece) {
        flood->has_failed |= !vector_push(&flood->trail, at);
        step->piece = number;
        step->origin = flood->origin;
        step->shape = shape;
        return true;
    }
    bool agrees = shape_equals(step->shape, shape);
    if (step->piece == KEPT)
        piece->is_proven |= agrees;
    else if (!agrees && at != piece->first)
        flood->pieces.items[step->piece].is_suspect = true;
    return agrees;
}

static bool has_near(const struct flood *flood, uint32_t at, int direction,
                     bool (*test)(const struct effect *))
{
    for (int i = 0; i < NEAR && (at += (uint32_t)direction) < flood->steps.count; i++) {
        if (test(&flood->steps.items[at].effect))
            return true;
    }
    return false;
}

static bool is_system_call(const struct effect *effect)
{
    return effect->is_system_call;
}

static bool is_indirect_call(const struct effect *effect)
{
    return effect->flow.kind == FLOW_CALL && effect->flow.is_indirect;
}

static bool ends_epilogue(const struct flood *flood, uint32_t number, uint32_t at)
{
    for (int i = 0; i < NEAR && at && flood->steps.items[at].is_fallen_into; i++) {
        const struct step *before = &flood->steps.items[--at];
        if (before->piece == number && before->effect.growth < 0)
            return true;
    }
    return false;
}

/* Fresh from a system call, a new thread gives up the frame that it never had, and calls its function. */
static bool begins_thread(const struct flood *flood, uint32_t at)
{
    return is_at_entry(flood->steps.items[at].shape) && has_near(flood, at, -1, is_system_call) &&
           has_near(flood, at, 1, is_indirect_call);
}

static bool looks_like_start(const struct flood *flood, const struct step *step)
{
    return step->is_jumped_to || step->effect.is_padding || step->effect.growth > 0 ||
           (flood->input->address + step->offset) % 16 == 0;
}

static void note_dead_end(struct flood *flood, const struct step *call)
{
    if (call->effect.flow.target)
        flood->has_failed |= !table_put(&flood->dead_ends, call->effect.flow.target, 1);
}

static void note_call(struct flood *flood, uint32_t number, uint32_t at, struct shape shape)
{
    struct piece *piece = &flood->pieces.items[number];
    /* The stack is aligned at a call, and at an entry it is not: so a prologue was seen, and seen whole. */
    if (!shape.is_framed && shape.depth % 16)
        piece->is_suspect |= !is_at_entry(piece->shape) && piece->shape.depth % 16 == 0;
    else if (number == 1 && flood->starts_function && flood->input->is_aligned)
        piece->is_proven = true;
    const struct step *call = &flood->steps.items[at], *end = flood->steps.items + flood->steps.count;
    const struct step *next = call + 1;
    while (next < end && next->effect.is_padding)
        next++;
    if (next == end)
        return;
    if (next->is_entry) {
        note_dead_end(flood, call);
        return;
    }
    /* Within a function, padding comes only before the target of a jump. */
    bool is_suspect =
        table_get(&flood->dead_ends, call->effect.flow.target) || (next != call + 1 && !next->is_jumped_to);
    struct piece after = {at + 1, number, shape, .is_suspect = is_suspect,
                          .is_doubtful = is_suspect || looks_like_start(flood, call + 1)};
    flood->has_failed |= !vector_push(&flood->pieces, after);
}

static bool jump(struct flood *flood, uint32_t number, uint32_t at, struct shape shape)
{
    const struct step *step = &flood->steps.items[at];
    if (step->target != NO_STEP)
        return arrive(flood, number, step->target, shape);
    /* A frame that is taken down to the byte before a jump is as good as one that is before a return. */
    flood->pieces.items[number].is_proven |=
        number == 1 && is_at_entry(shape) && ends_epilogue(flood, number, at);
    return true;
}

/* Goes on from a step to those that can follow it. */
static bool advance(struct flood *flood, uint32_t number, uint32_t at)
{
    struct step *step = &flood->steps.items[at];
    struct shape shape = step->shape;
    enum shape_change change = shape_apply(&shape, &step->effect);
    if (change == SHAPE_IS_IMPOSSIBLE && begins_thread(flood, at))
        shape = step->shape = (struct shape){.is_root = true};
    else if (change != SHAPE_FOLLOWS)
        return change == SHAPE_IS_LOST;
    int kind = step->effect.flow.kind;
    /* What a root jumps to, or has after its last call, may be called from elsewhere too. */
    if (shape.is_root && kind != FLOW_NEXT && kind != FLOW_BRANCH)
        return true;
    if (kind == FLOW_RETURN) {
        flood->pieces.items[number].is_proven |= is_at_entry(shape);
        return is_at_entry(shape);
    }
    if (kind == FLOW_CALL)
        note_call(flood, number, at, shape);
    if ((kind == FLOW_JUMP || kind == FLOW_BRANCH) && !shape.is_root && !jump(flood, number, at, shape))
        return false;
    return (kind != FLOW_NEXT && kind != FLOW_BRANCH) || at + 1 == flood->steps.count ||
           arrive(flood, number, at + 1, shape);
}

static void try_piece(struct flood *flood, uint32_t number)
{
    size_t start = flood->trail.count, piece_count = flood->pieces.count;
    struct piece *piece = &flood->pieces.items[number];
    piece->is_tried = true;
    bool holds = arrive(flood, number, piece->first, piece->shape);
    for (size_t i = start; holds && i < flood->trail.count; i++) {
        holds = flood->effort && advance(flood, number, flood->trail.items[i]);
        flood->effort -= flood->effort > 0;
    }
    if (holds)
        return;
    while (flood->trail.count > start)
        flood->steps.items[flood->trail.items[--flood->trail.count]].piece = 0;
    flood->pieces.count = piece_count;
    piece = &flood->pieces.items[number];
    piece->is_refuted = true;
    piece->is_proven = false;
    if (piece->parent && flood->pieces.items[piece->parent].is_proven)
        note_dead_end(flood, &flood->steps.items[piece->first - 1]);
}

/* Proof and doubt both pass back over a call. What has neither shares the fate of the piece before it. */
static bool judge(struct flood *flood, bool is_certain)
{
    struct piece *pieces = flood->pieces.items;
    for (size_t i = flood->pieces.count; i-- > 2;) {
        struct piece *piece = &pieces[i], *parent = &pieces[piece->parent];
        if (piece->is_proven)
            parent->is_proven |= !is_at_entry(piece->shape); /* or else it may be the next function */
        else if (!piece->is_doubtful)
            parent->is_suspect |= piece->is_refuted || piece->is_suspect;
    }
    pieces[1].is_kept = !pieces[1].is_refuted && (is_certain || pieces[1].is_proven);
    for (size_t i = 2; i < flood->pieces.count; i++)
        pieces[i].is_kept = pieces[pieces[i].parent].is_kept && !pieces[i].is_refuted &&
                            (pieces[i].is_proven || !pieces[i].is_suspect);
    for (size_t i = 0; i < flood->trail.count; i++) {
        struct step *step = &flood->steps.items[flood->trail.items[i]];
        step->piece = pieces[step->piece].is_kept ? KEPT : 0;
    }
    return pieces[1].is_kept;
}

/* Supposes that a step has a shape, and keeps all that follows if it holds. */
static bool attempt(struct flood *flood, uint32_t first, struct shape shape, uint32_t origin, bool is_certain)
{
    flood->pieces.count = flood->trail.count = 0;
    flood->origin = origin;
    flood->starts_function = is_at_entry(shape);
    if (!vector_push(&flood->pieces, (struct piece){0}) ||
        !vector_push(&flood->pieces, (struct piece){.first = first, .shape = shape})) {
        flood->has_failed = true;
        return false;
    }
    /* A doubtful piece waits for all others, which may reach its code by a surer way. */
    for (uint32_t sure = 1, any = 1; any < flood->pieces.count;) {
        bool is_sure_turn = sure < flood->pieces.count;
        uint32_t number = is_sure_turn ? sure++ : any++;
        const struct piece *piece = &flood->pieces.items[number];
        if (!piece->is_tried && !(is_sure_turn && piece->is_doubtful))
            try_piece(flood, number);
    }
    return judge(flood, is_certain);
}

/* What nothing is seen to lead to is a function that is called from afar, or a case of the latest switch. */
static void attempt_the_rest(struct flood *flood, bool with_jumped_to)
{
    const struct step *dispatch = NULL;
    for (uint32_t at = 0; at < flood->steps.count; at++) {
        const struct step *step = &flood->steps.items[at];
        bool is_open = !step->piece && !step->is_entry && !step->is_fallen_into && !step->effect.is_padding &&
                       (with_jumped_to || !step->is_jumped_to);
        if (is_open && !(dispatch && attempt(flood, at, dispatch->shape, dispatch->origin, false)))
            attempt(flood, at, SHAPE_AT_ENTRY, at, false);
        if (step->is_entry)
            dispatch = NULL;
        if (step->piece && step->effect.flow.kind == FLOW_JUMP && step->effect.flow.is_indirect &&
            !is_at_entry(step->shape) && !step->shape.is_root)
            dispatch = step;
    }
}

/* A tail call carries the flood on into another function, so it is not enough to know where that came from.
 */
static bool begins_function(const struct step *step)
{
    return step->piece && !step->effect.is_padding && (is_at_entry(step->shape) || step->shape.is_root) &&
           (step->is_entry || (!step->is_fallen_into && !step->is_branched_to));
}

static bool is_same_row(const struct shape_row *a, const struct shape_row *b)
{
    return a->is_known == b->is_known && a->function == b->function &&
           (!a->is_known || shape_equals(a->shape, b->shape));
}

static bool collect(const struct flood *flood, shape_rows *rows)
{
    const struct step *first = NULL;
    for (size_t i = 0; i < flood->steps.count; i++) {
        const struct step *step = &flood->steps.items[i];
        struct shape_row row = {flood->input->address + step->offset, 0, step->shape, step->piece != 0};
        first = begins_function(step) ? step : first;
        if (row.is_known && first && first->origin == step->origin)
            row.function = flood->input->address + first->offset;
        if (i && is_same_row(&rows->items[rows->count - 1], &row))
            continue;
        if (!vector_push(rows, row))
            return false;
    }
    return vector_push(rows, (struct shape_row){.address = flood->input->address + flood->input->size});
}

static void attempt_all(struct flood *flood)
{
    const struct code_stretch *input = flood->input;
    flood->effort = flood->steps.count * EFFORT_FOR_EACH_STEP;
    for (size_t at = 0; at < flood->steps.count; at++)
        flood->steps.items[at].piece = 0;
    uint32_t root = input->root ? sweep_step_at(input, &flood->steps, input->root) : NO_STEP;
    if (root != NO_STEP)
        attempt(flood, root, (struct shape){.is_root = true}, root, true);
    for (uint32_t at = 0; at < flood->steps.count; at++) {
        if (flood->steps.items[at].is_entry && !flood->steps.items[at].piece)
            attempt(flood, at, SHAPE_AT_ENTRY, at, true);
    }
    attempt_the_rest(flood, false);
    attempt_the_rest(flood, true);
}

bool flood(const struct code_stretch *input, shape_rows *rows)
{
    struct flood flood = {.input = input};
    bool ok = sweep(input, &flood.steps);
    /* The first round finds out which calls never return. */
    for (int round = 0; ok && round < 2; round++)
        attempt_all(&flood);
    ok = ok && !flood.has_failed && collect(&flood, rows);
    free(flood.steps.items);
    free(flood.pieces.items);
    free(flood.trail.items);
    table_clear(&flood.dead_ends);
    return ok;
}
