/* Prints the layout of the PUC-Rio Lua whose source it is compiled against, and with its lopcodes.c. */
#define LUA_CORE
#include <string.h>

#include "lua.h"

#include "lobject.h"
#include "lopcodes.h"
#include "lstate.h"
#include "ltm.h"

#include "print.h"

#define IS_51 (LUA_VERSION_NUM == 501)
#define IS_52 (LUA_VERSION_NUM == 502)
#define IS_53 (LUA_VERSION_NUM == 503)
#define IS_55 (LUA_VERSION_NUM == 505)
#define SINCE_54 (LUA_VERSION_NUM == 504 || IS_55)

#if IS_53 && !defined(tsslen)
#define IS_530 1
#endif

#if IS_51
#define VALUE value
#define TAG tt
#define STRING_TEXT sizeof(TString)
#elif IS_52
#define VALUE value_
#define TAG tt_
#define STRING_TEXT sizeof(TString)
#define novariant(tag) ((tag)&0x0f)
#elif IS_53
#define VALUE value_
#define TAG tt_
#define STRING_TEXT sizeof(UTString)
#elif SINCE_54
#include "ldebug.h"
#define VALUE value_
#define TAG tt_
#define STRING_TEXT offsetof(TString, contents)
#define LUA_TLCF LUA_VLCF
#define LUA_TLCL LUA_VLCL
#define LUA_TCCL LUA_VCCL
#define LUA_TSHRSTR LUA_VSHRSTR
#define LUA_TLNGSTR LUA_VLNGSTR
#else
#error "no walker knows this version of Lua"
#endif

/* All versions that have one of these must agree on it. */
static void print_constants(void)
{
    group = "constants";
    print_number("PUC_NUMBER", LUA_TNUMBER);
    print_number("PUC_STRING", LUA_TSTRING);
    print_number("PUC_TABLE", LUA_TTABLE);
    print_number("PUC_FUNCTION", LUA_TFUNCTION);
    print_number("PUC_VALUE_SIZE", sizeof(TValue));
    print_number("PUC_VALUE_TAG", offsetof(TValue, TAG));
    FIELD("PUC_LOCAL_START", LocVar, startpc, 4);
    FIELD("PUC_LOCAL_END", LocVar, endpc, 4);
    REQUIRE(offsetof(TValue, VALUE) == 0 && offsetof(LocVar, varname) == 0 && offsetof(Node, i_val) == 0);
    REQUIRE(sizeof(TValue) <= VM_LARGEST_ITEM && sizeof(LocVar) <= VM_LARGEST_ITEM);
#if !IS_51
    print_number("PUC_LIGHT_C_FUNCTION", LUA_TLCF);
    print_number("PUC_LONG_STRING", LUA_TLNGSTR);
    print_bits("PUC_TYPE_BITS", novariant(0xff));
    REQUIRE(LUA_TSHRSTR == LUA_TSTRING && offsetof(Upvaldesc, name) == 0);
    REQUIRE(sizeof(Upvaldesc) <= VM_LARGEST_ITEM);
#endif
#if SINCE_54
    print_number("PUC_LINE_IS_MARKED", ABSLINEINFO);
    FIELD("PUC_MARKED_LINE", AbsLineInfo, line, 4);
#endif
}

static void print_state(void)
{
    furthest = 0;
    FIELD("tag", lua_State, tt, 1);
    print_number("state.tag", LUA_TTHREAD);
    FIELD("state.status", lua_State, status, 1);
    FIELD("state.global", lua_State, l_G, 8);
    FIELD("state.stack", lua_State, stack, 8);
    FIELD("state.call", lua_State, ci, 8);
    FIELD("state.anchor", lua_State, errorJmp, 8);
#if IS_51
    FIELD("state.first_call", lua_State, base_ci, 8);
    FIELD("state.pc", lua_State, savedpc, 8);
    FIELD("state.base", lua_State, base, 8);
    FIELD("state.allows_hook", lua_State, allowhook, 1);
#else
    FIELD("state.first_call", lua_State, base_ci.func, 8);
    REQUIRE(offsetof(CallInfo, func) == 0);
#endif
    print_number("state.size", furthest);
#if IS_55
    print_number("state.main_within", sizeof(global_State));
    REQUIRE(FIELD_END(global_State, mainth) == sizeof(global_State));
#endif
    /* lstate.c puts the global state right after the main one, or ends it with that. No other coroutine may
     * be as near. */
    REQUIRE(sizeof(lua_State) <= PUC_MAIN_DISTANCE && PUC_MAIN_DISTANCE < 2 * sizeof(lua_State));
    REQUIRE(FIELD_END(global_State, frealloc) <= 8 * VM_GLOBAL_WORDS);
    REQUIRE(FIELD_END(global_State, panic) <= 8 * VM_GLOBAL_WORDS);
}

static void print_call(void)
{
    FIELD("call.function", CallInfo, func, 8);
    print_number("call.size", sizeof(CallInfo));
#if IS_51
    FIELD("call.pc", CallInfo, savedpc, 8);
    FIELD("call.base", CallInfo, base, 8);
    FIELD("call.flags", CallInfo, tailcalls, 4); /* a count, in place of flags */
    print_bits("call.is_tail", ~0U);
#else
    FIELD("call.pc", CallInfo, u.l.savedpc, 8);
    FIELD("call.previous", CallInfo, previous, 8);
    print_number("call.flags", offsetof(CallInfo, callstatus));
    print_bits("call.is_tail", CIST_TAIL);
    print_bits("call.is_hooked", CIST_HOOKED);
#endif
#ifdef CIST_C
    print_bits("call.is_c", CIST_C);
#endif
#ifdef CIST_FRESH
    print_bits("call.is_fresh", CIST_FRESH);
#elif SINCE_54
    print_number("call.is_recursive", 1);
#endif
#ifdef CIST_FIN
    print_bits("call.is_finalizing", CIST_FIN);
#endif
}

static void print_closure_and_string(void)
{
#if IS_51
    FIELD("closure.kind", CClosure, isC, 1);
    print_bits("closure.is_c", 0xff);
#else
    FIELD("closure.kind", CClosure, tt, 1);
    print_bits("closure.is_c", LUA_TCCL & ~LUA_TLCL);
#endif
    FIELD("closure.prototype", LClosure, p, 8);
    FIELD("closure.c_function", CClosure, f, 8);
    REQUIRE(offsetof(LClosure, p) <= offsetof(CClosure, f));
    print_number("string.text", STRING_TEXT);
#if IS_55
    print_number("string.is_long_apart", 1);
#endif
#if IS_51 || IS_52
    FIELD("string.hash", TString, tsv.hash, 4);
    FIELD("string.length", TString, tsv.len, 8);
#elif IS_530
    FIELD("string.hash", TString, hash, 4);
    FIELD("string.length", TString, len, 8);
#else
    FIELD("string.hash", TString, hash, 4);
    FIELD("string.length", TString, u.lnglen, 8);
    FIELD("string.short_length", TString, shrlen, 1);
#endif
}

#define ARRAY(name, items, count)                                                                            \
    (FIELD("prototype." name ".items", Proto, items, 8), FIELD("prototype." name ".count", Proto, count, 4), \
     print_number("prototype." name ".stride", FIELD_SIZE(Proto, items[0])),                                 \
     fixed |= WORD_OF(Proto, items) | WORD_OF(Proto, count))

static void print_prototype(void)
{
    unsigned long fixed = WORD_OF(Proto, source) | WORD_OF(Proto, linedefined) | WORD_OF(Proto, p) |
                          WORD_OF(Proto, sizep) | WORD_OF(Proto, lastlinedefined);
    unsigned long changing = WORD_OF(Proto, next) | WORD_OF(Proto, marked) | WORD_OF(Proto, gclist);
    print_number("prototype.tag", LUA_TPROTO);
    print_number("prototype.size", sizeof(Proto));
    FIELD("prototype.source", Proto, source, 8);
    FIELD("prototype.first_line", Proto, linedefined, 4);
    FIELD("prototype.parameters", Proto, numparams, 1);
    ARRAY("code", code, sizecode);
    ARRAY("constants", k, sizek);
    ARRAY("locals", locvars, sizelocvars);
    ARRAY("upvalues", upvalues, sizeupvalues);
    ARRAY("lines", lineinfo, sizelineinfo);
    REQUIRE(sizeof(Instruction) == 4 && FIELD_SIZE(Proto, lineinfo[0]) == (SINCE_54 ? 1 : 4));
#if IS_52 || IS_53
    changing |= WORD_OF(Proto, cache);
#elif SINCE_54
    ARRAY("line_marks", abslineinfo, sizeabslineinfo);
#endif
    print_fixed_words(fixed, changing);
}

static void print_tables(void)
{
    group = "tables";
    FIELD("registry", global_State, l_registry, sizeof(TValue));
    furthest = 0;
    FIELD("size", Table, lsizenode, 1);
    FIELD("nodes", Table, node, 8);
    REQUIRE(furthest <= VM_TABLE_FIELDS);
    print_number("node_size", sizeof(Node));
#if SINCE_54
    FIELD("key", Node, u.key_val, 8);
    FIELD("key_tag", Node, u.key_tt, 1);
#else
    FIELD("key", Node, i_key.nk.VALUE, 8);
    FIELD("key_tag", Node, i_key.nk.TAG, 4);
#endif
}

/* The other opcodes only set their register, or keep it. */
static const char effects[NUM_OPCODES] = {
    [OP_MOVE] = MOVES,
    [OP_LOADK] = LOADS_CONSTANT,
    [OP_LOADNIL] = CLEARS,
    [OP_GETUPVAL] = GETS_UPVALUE,
    [OP_GETTABLE] = GETS_BY_EITHER,
    [OP_SELF] = IS_55 ? GETS_FIELD : GETS_BY_EITHER,
    [OP_JMP] = JUMPS,
    [OP_RETURN] = RETURNS,
    [OP_CLOSURE] = MAKES_CLOSURE,
    [OP_CALL] = CALLS,
    [OP_TAILCALL] = CALLS,
#if IS_51
    [OP_GETGLOBAL] = GETS_GLOBAL,
    [OP_TFORLOOP] = ITERATES,
#elif !SINCE_54
    [OP_GETTABUP] = GETS_BY_EITHER,
    [OP_TFORCALL] = ITERATES,
#else
    [OP_GETTABUP] = GETS_FIELD,
    [OP_GETFIELD] = GETS_FIELD,
    [OP_GETI] = GETS_INDEX,
    [OP_TFORCALL] = ITERATES,
    [OP_MMBIN] = RAISES_EVENT,
    [OP_MMBINI] = RAISES_EVENT,
    [OP_MMBINK] = RAISES_EVENT,
#endif
};

#define ARITHMETIC(is)                                                                                       \
    [is##ADD] = "add", [is##SUB] = "sub", [is##MUL] = "mul", [is##MOD] = "mod", [is##POW] = "pow",           \
    [is##DIV] = "div"
#define INTEGERS(is)                                                                                         \
    [is##IDIV] = "idiv", [is##BAND] = "band", [is##BOR] = "bor", [is##BXOR] = "bxor", [is##SHL] = "shl",     \
    [is##SHR] = "shr"

/* Lua 5.1's traceback names none. */
static const char *const metamethods[NUM_OPCODES] = {
#if !IS_51
    [OP_GETTABUP] = "index",
    [OP_GETTABLE] = "index",
    [OP_SELF] = "index",
    [OP_SETTABUP] = "newindex",
    [OP_SETTABLE] = "newindex",
    [OP_UNM] = "unm",
    [OP_LEN] = "len",
    [OP_CONCAT] = "concat",
    [OP_EQ] = "eq",
    [OP_LT] = "lt",
    [OP_LE] = "le",
#endif
#if IS_52
    ARITHMETIC(OP_),
#elif IS_53
    ARITHMETIC(OP_),
    INTEGERS(OP_),
    [OP_BNOT] = "bnot",
#elif SINCE_54
    [OP_BNOT] = "bnot",
    [OP_GETI] = "index",
    [OP_GETFIELD] = "index",
    [OP_SETI] = "newindex",
    [OP_SETFIELD] = "newindex",
    [OP_LTI] = "lt",
    [OP_GTI] = "lt",
    [OP_LEI] = "le",
    [OP_GEI] = "le",
    [OP_CLOSE] = "close",
    [OP_RETURN] = "close",
#endif
};

static const char *const events[TM_N] = {
#if SINCE_54
    ARITHMETIC(TM_),
    INTEGERS(TM_),
#endif
};

#if SINCE_54
#define GET_C GETARG_C
#define GET_C_IS_CONSTANT GETARG_k
#define GET_JUMP GETARG_sJ
#else
#define GET_C(instruction) INDEXK(GETARG_C(instruction))
#define GET_C_IS_CONSTANT(instruction) ISK(GETARG_C(instruction))
#define GET_JUMP GETARG_sBx
#endif

static void print_bytecode(void)
{
    group = "bytecode";
    OPERAND("opcode", GET_OPCODE);
    OPERAND("a", GETARG_A);
    OPERAND("b", GETARG_B);
    OPERAND("c", GET_C);
    OPERAND("c_is_constant", GET_C_IS_CONSTANT);
    OPERAND("wide", GETARG_Bx);
    OPERAND("jump", GET_JUMP);
    print_number("jump_bias", -GET_JUMP(0U));
    REQUIRE(NUM_OPCODES < MAX_OPCODES && TM_N <= MAX_EVENTS);
    char letters[NUM_OPCODES + 1] = "";
    for (int opcode = 0; opcode < NUM_OPCODES; opcode++)
        letters[opcode] = effects[opcode] ? effects[opcode] : testAMode(opcode) ? SETS : KEEPS;
    printf("%s effects \"%s\"\n", group, letters);
    for (int opcode = 0; opcode < NUM_OPCODES; opcode++)
        print_metamethod("metamethods", opcode, SINCE_54 ? "" : "__", metamethods[opcode]);
    for (int event = 0; event < TM_N; event++)
        print_metamethod("events", event, "", events[event]);
}

#include "puc_heap.h"

/* The first of the early releases that share this one's layout; "" if it is not early. */
static const char *early_release(void)
{
    int release = strrchr(LUA_RELEASE, '.')[1] - '0';
    static const char *const of_53[] = {"0", "1", "2", "2"}, *const of_54[] = {"0", "1", "2", ""};
    return release > 3              ? ""
           : IS_52                  ? "0"
           : IS_53                  ? of_53[release]
           : LUA_VERSION_NUM == 504 ? of_54[release]
                                    : "";
}

int main(void)
{
    printf("version is lua%d%d%s\n", LUA_VERSION_NUM / 100, LUA_VERSION_NUM % 100, early_release());
    print_constants();
    group = "layout";
    printf("%s version VM_LUA%d%d\n", group, LUA_VERSION_NUM / 100, LUA_VERSION_NUM % 100);
    print_state();
    print_call();
    print_closure_and_string();
    print_prototype();
    print_tables();
    print_heap();
    print_bytecode();
    return 0;
}
