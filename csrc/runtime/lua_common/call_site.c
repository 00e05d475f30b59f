#include "runtime/lua_common/call_site.h"

#define MAX_MOVES 16
#define NOWHERE UINT32_MAX

struct instruction {
    enum slot_effect effect;
    uint32_t opcode, a, b, c;
    uint32_t wide;    /* B and C as one */
    int32_t distance; /* of a jump */
    bool c_is_constant;
};

static uint32_t bits_of(uint32_t code, struct operand operand)
{
    return code >> operand.shift & ((1U << operand.bits) - 1);
}

static struct instruction decode(const struct prototype *function, uint32_t pc)
{
    const struct bytecode *set = function->bytecode;
    uint32_t code = function->code[pc], opcode = bits_of(code, set->opcode);
    opcode = opcode < MAX_OPCODES ? opcode : MAX_OPCODES - 1;
    return (struct instruction){set->effects[opcode] ? (enum slot_effect)set->effects[opcode] : KEEPS,
                                opcode,
                                bits_of(code, set->a),
                                bits_of(code, set->b),
                                bits_of(code, set->c),
                                bits_of(code, set->wide),
                                (int32_t)bits_of(code, set->jump) - set->jump_bias,
                                bits_of(code, set->c_is_constant)};
}

static bool changes(const struct prototype *function, struct instruction it, uint32_t slot)
{
    switch (it.effect) {
    case KEEPS:
    case JUMPS:
    case RETURNS:
    case RAISES_EVENT:
        return false;
    case CLEARS:
        return slot >= it.a && slot <= (is_after_51(function->version) ? it.a : 0) + it.b;
    case CALLS:
    case OVERWRITES:
        return slot >= it.a;
    case ITERATES:
        return slot >= it.a + (function->version == VM_LUAJIT ? 0 : 2);
    default:
        return slot == it.a;
    }
}

/* The last instruction before `end` that sets a register, unless a jump may have passed it by. */
static uint32_t find_setter(const struct prototype *function, uint32_t slot, uint32_t end)
{
    uint32_t setter = NOWHERE;
    int64_t sure_from = 0;
    bool describes_upvalue = false;
    for (uint32_t pc = 0; pc < end; pc++) {
        struct instruction it = decode(function, pc);
        if (describes_upvalue && !it.a && (it.effect == MOVES || it.effect == GETS_UPVALUE))
            continue;
        describes_upvalue = it.effect == MAKES_CLOSURE && function->version == VM_LUA51;
        int64_t target = (int64_t)pc + 1 + it.distance;
        if (it.effect == JUMPS && target <= end && target > sure_from)
            sure_from = target;
        if (changes(function, it, slot))
            setter = pc < sure_from ? NOWHERE : pc;
    }
    return setter;
}

static const char *constant_in(const struct prototype *function, uint32_t slot, uint32_t pc)
{
    uint32_t setter = prototype_local(function, slot, pc) ? NOWHERE : find_setter(function, slot, pc);
    if (setter == NOWHERE || decode(function, setter).effect != LOADS_CONSTANT)
        return NULL;
    return prototype_constant(function, decode(function, setter).wide);
}

static struct call_name ranked(const char *text, enum name_rank rank)
{
    return (struct call_name){text, text ? rank : NAME_NONE, FROM_ELSEWHERE, 0};
}

static struct call_name field(const struct prototype *function, uint32_t constant)
{
    const char *text = prototype_constant(function, constant);
    return (struct call_name){text, text ? NAME_OF_PLACE : NAME_NONE, FROM_FIELD, constant};
}

static struct call_name name_of_slot(const struct prototype *function, uint32_t slot, uint32_t pc)
{
    for (int moves = 0; moves < MAX_MOVES; moves++) {
        const char *local = prototype_local(function, slot, pc);
        if ((pc = find_setter(function, slot, pc)) == NOWHERE)
            return ranked(local, NAME_OF_ROLE);
        struct instruction it = decode(function, pc);
        if (local && it.effect == MAKES_CLOSURE)
            return (struct call_name){local, NAME_OF_ORIGIN, FROM_DEFINITION, it.wide};
        if (local)
            return ranked(local, NAME_OF_ROLE);
        const char *upvalue = prototype_upvalue(function, it.b);
        switch (it.effect) {
        case MOVES:
            slot = it.b;
            break;
        case GETS_GLOBAL:
            return field(function, it.wide);
        case GETS_UPVALUE:
            return (struct call_name){upvalue, upvalue ? NAME_OF_PLACE : NAME_NONE, FROM_UPVALUE, it.b};
        case GETS_FIELD:
            return field(function, it.c);
        case GETS_INDEX:
            return ranked("integer index", NAME_OF_ROLE);
        case GETS_BY_EITHER:
            return ranked(it.c_is_constant ? prototype_constant(function, it.c)
                                           : constant_in(function, it.c, pc),
                          NAME_OF_PLACE);
        default:
            return ranked(NULL, NAME_NONE);
        }
    }
    return ranked(NULL, NAME_NONE);
}

struct call_name call_site_name(const struct prototype *caller, uint32_t pc)
{
    if (pc >= caller->size)
        return ranked(NULL, NAME_NONE);
    struct instruction it = decode(caller, pc);
    if (it.effect == CALLS)
        return name_of_slot(caller, it.a, pc);
    if (it.effect == RAISES_EVENT)
        return ranked(it.c < MAX_EVENTS ? caller->bytecode->events[it.c] : NULL, NAME_OF_ROLE);
    if (it.effect != ITERATES)
        return ranked(caller->bytecode->metamethods[it.opcode], NAME_OF_ROLE);
    if (is_after_51(caller->version))
        return ranked("for iterator", NAME_OF_ROLE);
    return ranked(name_of_slot(caller, it.a - (caller->version == VM_LUAJIT ? 3 : 0), pc).text, NAME_OF_ROLE);
}

bool call_site_is_plain(const struct prototype *caller, uint32_t pc)
{
    return pc >= caller->size || decode(caller, pc).effect == CALLS;
}

bool call_site_is_return(const struct prototype *function, uint32_t pc)
{
    return pc < function->size && decode(function, pc).effect == RETURNS;
}
