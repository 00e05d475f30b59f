/* Prints the layout of the LuaJIT whose source it is compiled against, for the machine in LUAJIT_TARGET. */
#include <string.h>
#include <sys/param.h>

#include "lj_debug.h"
#include "lj_dispatch.h"
#include "lj_frame.h"
#include "lj_target.h"

#include "print.h"

static void print_constants(void)
{
    group = "constants";
    print_number("JIT_STRING", ~LJ_TSTR);
    print_number("JIT_TABLE", ~LJ_TTAB);
    print_number("JIT_FUNCTION", ~LJ_TFUNC);
    print_number("JIT_STRING_TEXT", sizeof(GCstr));
    print_number("JIT_POINTER_BITS", __builtin_popcountll(LJ_GCVMASK));
    REQUIRE(LJ_GC64 && LJ_FR2 && sizeof(TValue) == 8 && sizeof(GCRef) == 8 && sizeof(BCIns) == 4);
    REQUIRE(itype(&(TValue){.u64 = ~(1ULL << __builtin_popcountll(LJ_GCVMASK))}) == ~1U);
    FIELD("JIT_ACTIVITY", global_State, vmstate, 4);
    print_number("JIT_INTERPRETING", ~LJ_VMST_INTERP);
    print_number("JIT_COLLECTING", ~LJ_VMST_GC);
    FIELD("JIT_TRACE_BASE", global_State, jit_base, 8);
    print_number("JIT_HIDDEN_LOCALS", VARNAME__MAX);
    REQUIRE(VARNAME_END == 0);
}

/* The words below a frame's base are a continuation, its pc, the function and the link. */
static void print_links(void)
{
    TValue slots[4] = {{.u64 = 1}, {.u64 = 2}, {.u64 = 3}, {.u64 = 4}}, *frame = &slots[3];
    REQUIRE(frame_contv(frame) == 1 && (uintptr_t)frame_contpc(frame) == 2);
    REQUIRE((uintptr_t)frame_gc(frame) == 3 && frame_ftsz(frame) == 4);
    REQUIRE(FRAME_LUA == 0 && (FRAME_CP & FRAME_TYPE) == FRAME_C);
    print_number("JIT_LINK_BASIC_KIND", FRAME_TYPE);
    print_number("JIT_LINK_KIND", FRAME_TYPEP);
    print_number("JIT_LINK_C", FRAME_C);
    print_number("JIT_LINK_CONTINUATION", FRAME_CONT);
    print_number("JIT_LINK_VARARG", FRAME_VARG);
    print_number("JIT_FFI_CALLBACK", LJ_CONT_FFI_CALLBACK);
    print_number("JIT_C_FRAME_FLAGS", ~CFRAME_RAWMASK);
    print_number("JIT_A_SHIFT", __builtin_ctz(BCINS_AD(0, BCMAX_A, 0)));
    print_bits("JIT_A_BITS", BCMAX_A);
}

/* As bpf/registers.h numbers them. */
static int register_number(int id)
{
#if LJ_TARGET_X64
    static const int order[] = {RID_R15D, RID_R14D, RID_R13D, RID_R12D, RID_EBP, RID_EBX, RID_R11D, RID_R10D,
                                RID_R9D,  RID_R8D,  RID_EAX,  RID_ECX,  RID_EDX, RID_ESI, RID_EDI};
    int number = 0;
    while (order[number] != id)
        number++;
    return number;
#else
    return id - RID_X0;
#endif
}

static void print_machine(void)
{
    group = "machine";
    print_number("JIT_PREVIOUS", CFRAME_OFS_PREV);
    print_number("JIT_SAVED_PC", CFRAME_OFS_PC);
    print_number("JIT_SAVED_STATE", CFRAME_OFS_L);
    print_number("JIT_RESULTS", CFRAME_OFS_NRES);
    print_number("JIT_C_FRAME_SIZE", CFRAME_SIZE);
    print_number("JIT_BASE", register_number(RID_BASE));
    print_number("JIT_PC", register_number(RID_LPC));
    print_number("JIT_C_FRAME_FIELDS", MAX(CFRAME_OFS_PC + 8, CFRAME_OFS_NRES + 4));
}

static void print_objects(void)
{
    printf("%s version VM_LUAJIT\n", group);
    furthest = 0;
    FIELD("tag", lua_State, gct, 1);
    print_number("state.tag", ~LJ_TTHREAD);
    FIELD("state.status", lua_State, status, 1);
    FIELD("state.global", lua_State, glref, 8);
    FIELD("state.stack", lua_State, stack, 8);
    FIELD("state.call", lua_State, base, 8);
    FIELD("state.first_call", lua_State, maxstack, 8);
    FIELD("state.anchor", lua_State, cframe, 8);
    print_number("state.size", furthest);
    size_t distance = offsetof(GG_State, g) - offsetof(GG_State, L);
    REQUIRE(distance <= JIT_MAIN_DISTANCE && JIT_MAIN_DISTANCE < distance + sizeof(lua_State));
    REQUIRE(FIELD_END(global_State, allocf) <= 8 * VM_GLOBAL_WORDS);
    REQUIRE(FIELD_END(global_State, panic) <= 8 * VM_GLOBAL_WORDS);
    FIELD("closure.kind", GCfuncC, ffid, 1);
    print_bits("closure.is_c", 0xff);
    FIELD("closure.prototype", GCfuncL, pc, 8);
    FIELD("closure.c_function", GCfuncC, f, 8);
    REQUIRE(FF_LUA == 0 && offsetof(GCfuncL, pc) <= offsetof(GCfuncC, f));
    FIELD("string.hash", GCstr, hash, 4);
    FIELD("string.length", GCstr, len, 4);
}

/* A prototype is one block: the "count" of its locals is the block's size, and that of its lines their span.
 */
static void print_prototype(void)
{
    print_number("prototype.tag", ~LJ_TPROTO);
    print_number("prototype.size", sizeof(GCproto));
    FIELD("prototype.source", GCproto, chunkname, 8);
    FIELD("prototype.first_line", GCproto, firstline, 4);
    FIELD("prototype.code.count", GCproto, sizebc, 4);
    FIELD("prototype.constants.items", GCproto, k, 8);
    FIELD("prototype.constants.count", GCproto, sizekgc, 4);
    FIELD("prototype.locals.items", GCproto, varinfo, 8);
    FIELD("prototype.locals.count", GCproto, sizept, 4);
    FIELD("prototype.upvalues.items", GCproto, uvinfo, 8);
    FIELD("prototype.upvalues.count", GCproto, sizeuv, 1);
    FIELD("prototype.lines.items", GCproto, lineinfo, 8);
    FIELD("prototype.lines.count", GCproto, numline, 4);
    print_fixed_words(WORD_OF(GCproto, k) | WORD_OF(GCproto, uv) | WORD_OF(GCproto, sizekgc) |
                          WORD_OF(GCproto, chunkname) | WORD_OF(GCproto, firstline) |
                          WORD_OF(GCproto, lineinfo) | WORD_OF(GCproto, uvinfo) | WORD_OF(GCproto, varinfo),
                      WORD_OF(GCproto, nextgc) | WORD_OF(GCproto, marked) | WORD_OF(GCproto, gclist) |
                          WORD_OF(GCproto, flags) | WORD_OF(GCproto, trace));
}

static void print_tables(void)
{
    group = "tables";
    FIELD("registry", global_State, registrytv, 8);
    furthest = 0;
    FIELD("size", GCtab, hmask, 4);
    FIELD("nodes", GCtab, node, 8);
    REQUIRE(furthest <= VM_TABLE_FIELDS && VM_TABLE_FIELDS <= sizeof(GCtab) && offsetof(Node, val) == 0);
    print_number("node_size", sizeof(Node));
    FIELD("key", Node, key, 8);
}

#define DESCRIBE(name, a, b, c, event) {BCM##a, #event},
static const struct {
    BCMode a;
    const char *event;
} opcodes[] = {BCDEF(DESCRIBE)};

static char effect_of(int opcode)
{
    static const char special[BC__MAX] = {
        [BC_MOV] = MOVES,        [BC_KNIL] = CLEARS,    [BC_UGET] = GETS_UPVALUE, [BC_GGET] = GETS_GLOBAL,
        [BC_TGETS] = GETS_FIELD, [BC_ITERC] = ITERATES, [BC_ITERN] = ITERATES};
    if (special[opcode])
        return special[opcode];
    if (strcmp(opcodes[opcode].event, "call") == 0)
        return CALLS;
    return opcodes[opcode].a == BCMbase ? OVERWRITES : opcodes[opcode].a == BCMdst ? SETS : KEEPS;
}

static void print_bytecode(void)
{
    group = "bytecode";
    OPERAND("opcode", bc_op);
    OPERAND("a", bc_a);
    OPERAND("b", bc_d); /* the instructions that matter have their source there */
    OPERAND("c", bc_c);
    OPERAND("wide", bc_d);
    REQUIRE(BC__MAX < MAX_OPCODES);
    char letters[BC__MAX + 1] = "";
    for (int opcode = 0; opcode < BC__MAX; opcode++)
        letters[opcode] = effect_of(opcode);
    printf("%s effects \"%s\"\n", group, letters);
    for (int opcode = 0; opcode < BC__MAX; opcode++) {
        const char *event = opcodes[opcode].event;
        print_metamethod("metamethods", opcode, "__", *event != '_' && strcmp(event, "call") ? event : NULL);
    }
}

int main(void)
{
    printf("version is luajit\n");
    print_constants();
    print_links();
    print_machine();
    group = "layout";
    print_objects();
    print_prototype();
    print_tables();
    print_bytecode();
    return 0;
}
