#include "object/unwind/roots.h"

#include <stdlib.h>

#include "object/code/code.h"
#include "object/elf/fde.h"

#define MAX_INSTRUCTIONS 4096

struct search {
    struct rules *rules;
    struct table seen;
    address_list pending;
};

bool roots_follows_call(const struct object *object, uint64_t address)
{
    uint8_t code[MAX_INSTRUCTION_SIZE];
    return object_read(object, address - sizeof code, code, sizeof code) != sizeof code ||
           code_ends_with_call(code + sizeof code);
}

static bool decode_at(const struct object *object, uint64_t address, struct effect *effect)
{
    uint8_t code[MAX_INSTRUCTION_SIZE];
    return effect_decode(code, object_read(object, address, code, sizeof code), address, effect);
}

/* Whether the code at a return address is still the caller's. */
static bool goes_on_at(struct rules *rules, uint64_t address)
{
    struct fde fde;
    if (fde_find(rules->object, address - 1, &fde)) {
        fde_free(&fde);
        return address < fde.end;
    }
    /* An inferred frame ends at a call only if nothing after it led to a return. */
    const struct stretch *stretch =
        inferred_around(&rules->inferred, rules->object, fde.start, fde.end, address - 1);
    if (!stretch || !inferred_row(stretch, address - 1)->is_known)
        return true;
    const struct shape_row *row = inferred_row(stretch, address);
    return row->is_known && !shape_equals(row->shape, SHAPE_AT_ENTRY);
}

static bool visit(struct search *search, uint64_t address)
{
    return table_get(&search->seen, address) ||
           (search->seen.count < MAX_INSTRUCTIONS && table_put(&search->seen, address, 1) &&
            vector_push(&search->pending, address));
}

/* False if the instruction may leave the function. */
static bool follow(struct search *search, uint64_t address)
{
    struct effect effect;
    if (!decode_at(search->rules->object, address, &effect))
        return false;
    uint64_t next = address + effect.flow.size;
    switch (effect.flow.kind) {
    case FLOW_NEXT:
        return visit(search, next);
    case FLOW_CALL:
        return !goes_on_at(search->rules, next) || visit(search, next);
    case FLOW_BRANCH:
        return visit(search, next) && visit(search, effect.flow.target);
    case FLOW_JUMP:
        return !effect.flow.is_indirect && visit(search, effect.flow.target);
    default:
        return effect.flow.kind == FLOW_TRAP;
    }
}

static bool has_no_way_out(struct rules *rules, uint64_t start)
{
    uint64_t known = table_get(&rules->ways_out, start);
    if (known)
        return known == 1;
    struct search search = {.rules = rules};
    bool holds = visit(&search, start);
    while (holds && search.pending.count)
        holds = follow(&search, search.pending.items[--search.pending.count]);
    table_clear(&search.seen);
    free(search.pending.items);
    table_put(&rules->ways_out, start, holds ? 1 : 2);
    return holds;
}

bool roots_never_returns(struct rules *rules, uint64_t address)
{
    struct fde fde;
    if (fde_find(rules->object, address, &fde)) {
        fde_free(&fde);
        return has_no_way_out(rules, fde.start);
    }
    /* Without tables only a return address is known to be an instruction's. */
    return roots_follows_call(rules->object, address + 1) &&
           (!goes_on_at(rules, address + 1) || has_no_way_out(rules, address + 1));
}

bool roots_is_planted(struct rules *rules, uint64_t address)
{
    struct fde fde;
    if (!fde_find(rules->object, address, &fde))
        return false;
    fde_free(&fde);
    return fde.start == address && !fde.signal_frame && !roots_follows_call(rules->object, address) &&
           has_no_way_out(rules, address);
}
