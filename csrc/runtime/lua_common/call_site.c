#include "runtime/lua_common/call_site.h"

#define MAX_MOVES 16
#define NOWHERE UINT32_MAX

/* What an instruction does to its register A. A version's instructions are a string of these, by opcode. */
enum slot_effect {
    KEEPS = '.',
    SETS = 'a',
    MOVES = 'm',
    CLEARS = 'n', /* a run of registers */
    CALLS = 'c',  /* and overwrites all from A up */
    ITERATES = 'f',
    JUMPS = 'j',
    MAKES_CLOSURE = 'C', /* in Lua 5.1, where a description of each upvalue follows */
    LOADS_CONSTANT = 'k',
    GETS_GLOBAL = 'g',
    GETS_UPVALUE = 'u',
    GETS_FIELD = 'F',     /* by a constant */
    GETS_INDEX = 'I',     /* by an integer */
    GETS_BY_EITHER = 'K', /* a register, or a constant if a bit says so */
    OVERWRITES = 'b',     /* all from A up */
};

static const char *const effects[] = {
    [VM_LUA51] = "mkanugK...aKaaaaaaaaaaj...aacc.aaf..Ca",
    [VM_LUA53] = "mkaanuKK...aKaaaaaaaaaaaaaaaaaj....acc.aafa.aa.",
    [VM_LUA54] = "maakaaaanu.FKIF....aKaaaaaaaaaaaaaaaaaaaaaaaaa...aaaaa..j..........acc...aa.fa.aaa.",
    [VM_LUAJIT] = "............aa....maaaaaaaaaaaaaaaaaaaaaaaaanu.....aaag.aFaa...b.ccccffbbb...bbbbbbbb",
};

/* The metamethods that a run of opcodes may call: one for all, or one each from `arithmetic`. */
static const struct metamethod {
    uint8_t version, first, last;
    const char *name;
} metamethods[] = {
    {VM_LUA53, 6, 7, "__index"},    {VM_LUA53, 12, 12, "__index"},     {VM_LUA53, 8, 10, "__newindex"},
    {VM_LUA53, 13, 26, NULL},       {VM_LUA53, 28, 28, "__len"},       {VM_LUA53, 29, 29, "__concat"},
    {VM_LUA53, 31, 31, "__eq"},     {VM_LUA53, 32, 32, "__lt"},        {VM_LUA53, 33, 33, "__le"},
    {VM_LUA54, 11, 14, "index"},    {VM_LUA54, 20, 20, "index"},       {VM_LUA54, 15, 18, "newindex"},
    {VM_LUA54, 46, 48, NULL},       {VM_LUA54, 49, 49, "unm"},         {VM_LUA54, 50, 50, "bnot"},
    {VM_LUA54, 52, 52, "len"},      {VM_LUA54, 53, 53, "concat"},      {VM_LUA54, 54, 54, "close"},
    {VM_LUA54, 70, 70, "close"},    {VM_LUA54, 57, 57, "eq"},          {VM_LUA54, 58, 58, "lt"},
    {VM_LUA54, 62, 62, "lt"},       {VM_LUA54, 64, 64, "lt"},          {VM_LUA54, 59, 65, "le"},
    {VM_LUAJIT, 0, 1, "__lt"},      {VM_LUAJIT, 2, 3, "__le"},         {VM_LUAJIT, 4, 11, "__eq"},
    {VM_LUAJIT, 20, 20, "__unm"},   {VM_LUAJIT, 21, 21, "__len"},      {VM_LUAJIT, 22, 36, NULL},
    {VM_LUAJIT, 37, 37, "__pow"},   {VM_LUAJIT, 38, 38, "__concat"},   {VM_LUAJIT, 55, 55, "__newindex"},
    {VM_LUAJIT, 54, 59, "__index"}, {VM_LUAJIT, 60, 64, "__newindex"},
};

static const char *const arithmetic[] = {"__add",  "__sub", "__mul",  "__mod", "__pow", "__div", "__idiv",
                                         "__band", "__bor", "__bxor", "__shl", "__shr", "__unm", "__bnot"};

struct instruction {
    enum slot_effect effect;
    uint32_t opcode, a, b, c;
    uint32_t wide;    /* B and C as one */
    int32_t distance; /* of a jump */
    bool c_is_constant;
};

static struct instruction decode(const struct prototype *function, uint32_t pc)
{
    uint32_t code = function->code[pc];
    struct instruction it = {KEEPS,
                             code & 63,
                             code >> 6 & 255,
                             code >> 23,
                             code >> 14 & 255,
                             code >> 14,
                             (int32_t)(code >> 14) - 131071,
                             code >> 22 & 1};
    if (function->version == VM_LUA54)
        it = (struct instruction){KEEPS,
                                  code & 127,
                                  code >> 7 & 255,
                                  code >> 16 & 255,
                                  code >> 24,
                                  code >> 15,
                                  (int32_t)(code >> 7) - 16777215,
                                  code >> 15 & 1};
    else if (function->version == VM_LUAJIT)
        it = (struct instruction){
            KEEPS, code & 255, code >> 8 & 255, code >> 16, code >> 16 & 255, code >> 16, 0, false};
    if (it.opcode < strlen(effects[function->version]))
        it.effect = (enum slot_effect)effects[function->version][it.opcode];
    return it;
}

static bool changes(const struct prototype *function, struct instruction it, uint32_t slot)
{
    switch (it.effect) {
    case KEEPS:
    case JUMPS:
        return false;
    case CLEARS:
        return slot >= it.a &&
               slot <= (function->version == VM_LUA53 || function->version == VM_LUA54 ? it.a : 0) + it.b;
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
        describes_upvalue = it.effect == MAKES_CLOSURE;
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

static const char *name_of_slot(const struct prototype *function, uint32_t slot, uint32_t pc)
{
    for (int moves = 0; moves < MAX_MOVES; moves++) {
        const char *local = prototype_local(function, slot, pc);
        if (local || (pc = find_setter(function, slot, pc)) == NOWHERE)
            return local;
        struct instruction it = decode(function, pc);
        switch (it.effect) {
        case MOVES:
            slot = it.b;
            break;
        case GETS_GLOBAL:
            return prototype_constant(function, it.wide);
        case GETS_UPVALUE:
            return prototype_upvalue(function, it.b);
        case GETS_FIELD:
            return prototype_constant(function, it.c);
        case GETS_INDEX:
            return "integer index";
        case GETS_BY_EITHER:
            return it.c_is_constant ? prototype_constant(function, it.c) : constant_in(function, it.c, pc);
        default:
            return NULL;
        }
    }
    return NULL;
}

static const char *name_of_metamethod(enum vm_version version, struct instruction it)
{
    static const uint8_t jit_order[] = {0, 1, 2, 5, 3};
    for (const struct metamethod *row = metamethods; row < metamethods + ARRAY_LENGTH(metamethods); row++) {
        if (row->version != version || it.opcode < row->first || it.opcode > row->last)
            continue;
        if (row->name)
            return row->name;
        if (version == VM_LUA54) /* which gives the number of the event, and drops the underscores */
            return it.c - 6 < ARRAY_LENGTH(arithmetic) ? arithmetic[it.c - 6] + 2 : NULL;
        uint32_t index = it.opcode - row->first;
        return arithmetic[version == VM_LUAJIT ? jit_order[index % 5] : index];
    }
    return NULL;
}

const char *call_site_name(const struct prototype *caller, uint32_t pc)
{
    if (pc >= caller->size)
        return NULL;
    struct instruction it = decode(caller, pc);
    if (it.effect == CALLS)
        return name_of_slot(caller, it.a, pc);
    if (it.effect != ITERATES)
        return name_of_metamethod(caller->version, it);
    if (caller->version == VM_LUA53 || caller->version == VM_LUA54)
        return "for iterator";
    return name_of_slot(caller, it.a - (caller->version == VM_LUAJIT ? 3 : 0), pc);
}

bool call_site_is_plain(const struct prototype *caller, uint32_t pc)
{
    return pc >= caller->size || decode(caller, pc).effect == CALLS;
}
