/* Prints the layout of the LuaJIT whose source it is compiled against, for the machine in LUAJIT_TARGET.
 * What differs between builds is left out: prof reads that from each one's code. */
#include <string.h>
#include <sys/param.h>

#include "lj_debug.h"
#include "lj_dispatch.h"
#include "lj_frame.h"
#include "lj_jit.h"
#include "lj_target.h"

#include "print.h"
#include "runtime/luajit/roles.h"

#define REFERENCE sizeof(GCRef)

static void print_constants(void)
{
    group = "constants";
    print_number("JIT_STRING", ~LJ_TSTR);
    print_number("JIT_TABLE", ~LJ_TTAB);
    print_number("JIT_FUNCTION", ~LJ_TFUNC);
#if LJ_GC64
    print_number("JIT_POINTER_BITS", __builtin_popcountll(LJ_GCVMASK));
    REQUIRE(itype(&(TValue){.u64 = ~(1ULL << __builtin_popcountll(LJ_GCVMASK))}) == ~1U);
#endif
    REQUIRE(LJ_GC64 == LJ_FR2 && sizeof(TValue) == 8 && sizeof(BCIns) == 4);
    REQUIRE(offsetof(global_State, ctype_state) == FIELD_END(global_State, jit_base));
    REQUIRE(LJ_VMST_INTERP == 0 && LJ_VMST_GC == LJ_VMST_C + 1 && LJ_VMST_EXIT == LJ_VMST_C + 2);
    print_number("JIT_HIDDEN_LOCALS", VARNAME__MAX);
    REQUIRE(VARNAME_END == 0);
}

/* The words below a frame's base are a continuation, its pc, the function and the link. */
static void print_links(void)
{
    GCRef words[4] = {{1}, {2}, {3}, {4}};
    TValue *frame = (TValue *)(words + 4) - 1;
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
    print_bits("JIT_OPCODE_BITS", bc_op(~0U));
    print_number("JIT_FIRST_CALL", BC_CALLM);
    print_number("JIT_LAST_CALL", BC_ITERN);
    print_number("JIT_JUMP_BIAS", BCBIAS_J);
}

static void print_trace_constants(void)
{
    print_number("JIT_TRACE", ~LJ_TTRACE);
    print_number("JIT_TRACE_COUNT", offsetof(jit_State, sizetrace) - offsetof(jit_State, trace));
    print_bits("JIT_IR_FIRST", REF_BIAS);
    print_bits("JIT_IR_TYPE", IRT_TYPE);
    print_bits("JIT_IR_GUARD", IRT_GUARD);
    print_number("JIT_IR_STRING", IRT_STR);
    print_number("JIT_IR_PROTOTYPE", IRT_PROTO);
    print_number("JIT_IR_FUNCTION", IRT_FUNC);
    print_number("JIT_IR_NUMBER", IRT_NUM);
    print_number("JIT_IR_INTEGER", IRT_INT);
    print_bits("JIT_IR_NO_REGISTER", RID_NONE);
    print_bits("JIT_IR_SINK", RID_SINK);
    print_bits("JIT_IR_SUNK", RID_SUNK);
    print_bits("JIT_IR_LASTING_MODES", 0xff & ~(IRM_W | IRM_C));
    print_bits("JIT_SNAPSHOT_FRAME", SNAP_FRAME);
    print_bits("JIT_SNAPSHOT_CONTINUATION", SNAP_CONT);
    REQUIRE(sizeof(IRIns) == 8 && offsetof(IRIns, op2) == 2 && offsetof(IRIns, t) == 4);
    REQUIRE(offsetof(IRIns, o) == 5 && offsetof(IRIns, r) == 6 && offsetof(IRIns, s) == 7);
    REQUIRE(snap_ref(~0U) == 0xffff && snap_slot(1U << 24) == 1);
    REQUIRE(sizeof(SnapShot) == 12 && offsetof(SnapShot, mapofs) == 0 && offsetof(SnapShot, ref) == 4);
    REQUIRE(offsetof(SnapShot, nent) == 10 || offsetof(SnapShot, nent) == 8); /* without the code's offset */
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
#if !LJ_TARGET_X64
    print_number("JIT_PREVIOUS", CFRAME_OFS_PREV);
    print_number("JIT_SAVED_PC", CFRAME_OFS_PC);
    print_number("JIT_SAVED_STATE", CFRAME_OFS_L);
    print_number("JIT_RESULTS", CFRAME_OFS_NRES);
#endif
    print_number("JIT_C_FRAME_SIZE", CFRAME_SIZE);
    print_number("JIT_BASE", register_number(RID_BASE));
    print_number("JIT_PC", register_number(RID_LPC));
    REQUIRE(MAX(CFRAME_OFS_PC + 8, CFRAME_OFS_NRES + 4) <= JIT_C_FRAME_FIELDS);
}

static void print_objects(void)
{
    printf("%s version VM_LUAJIT\n", group);
    print_bits("high_bits", LJ_GC64 ? 0 : ~0ULL << 32);
    print_number("jit.frame_size", sizeof(TValue) << LJ_FR2);
    print_number("jit.saved_pc", CFRAME_OFS_PC);
    print_number("jit.saved_state", CFRAME_OFS_L);
    print_number("jit.results", CFRAME_OFS_NRES);
    FIELD("jit.function_pc", GCfuncC, pc, REFERENCE);
    furthest = 0;
    FIELD("tag", lua_State, gct, 1);
    print_number("state.tag", ~LJ_TTHREAD);
    FIELD("state.status", lua_State, status, 1);
    FIELD("state.global", lua_State, glref, REFERENCE);
    FIELD("state.stack", lua_State, stack, REFERENCE);
    FIELD("state.call", lua_State, base, 8);
    FIELD("state.first_call", lua_State, maxstack, REFERENCE);
    FIELD("state.anchor", lua_State, cframe, 8);
    print_number("state.size", furthest);
    size_t distance = offsetof(GG_State, g) - offsetof(GG_State, L);
    REQUIRE(distance <= JIT_MAIN_DISTANCE);
    REQUIRE(FIELD_END(global_State, allocf) <= 8 * VM_GLOBAL_WORDS);
    REQUIRE(FIELD_END(global_State, panic) <= 8 * VM_GLOBAL_WORDS);
    FIELD("closure.kind", GCfuncC, ffid, 1);
    print_bits("closure.is_c", 0xff);
    FIELD("closure.prototype", GCfuncL, pc, REFERENCE);
    FIELD("closure.c_function", GCfuncC, f, 8);
    REQUIRE(FF_LUA == 0 && offsetof(GCfuncL, pc) <= offsetof(GCfuncC, f));
    REQUIRE(offsetof(GCstr, hash) + 4 == offsetof(GCstr, len));
}

/* A prototype is one block: the "count" of its locals is the block's size, and that of its lines their span.
 */
static void print_prototype(void)
{
    print_number("prototype.tag", ~LJ_TPROTO);
    print_number("prototype.size", sizeof(GCproto));
    FIELD("prototype.source", GCproto, chunkname, REFERENCE);
    FIELD("prototype.first_line", GCproto, firstline, 4);
    FIELD("prototype.parameters", GCproto, numparams, 1);
    FIELD("prototype.code.count", GCproto, sizebc, 4);
    FIELD("prototype.constants.items", GCproto, k, REFERENCE);
    FIELD("prototype.constants.count", GCproto, sizekgc, 4);
    print_number("prototype.constants.stride", REFERENCE);
    FIELD("prototype.number_count", GCproto, sizekn, 4);
    FIELD("prototype.locals.items", GCproto, varinfo, REFERENCE);
    FIELD("prototype.locals.count", GCproto, sizept, 4);
    FIELD("prototype.upvalues.items", GCproto, uvinfo, REFERENCE);
    FIELD("prototype.upvalues.count", GCproto, sizeuv, 1);
    FIELD("prototype.lines.items", GCproto, lineinfo, REFERENCE);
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
    furthest = 0;
    FIELD("size", GCtab, hmask, 4);
    FIELD("nodes", GCtab, node, REFERENCE);
    REQUIRE(furthest <= VM_TABLE_FIELDS && offsetof(Node, val) == 0);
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
        [BC_TGETS] = GETS_FIELD, [BC_ITERC] = ITERATES, [BC_ITERN] = ITERATES,    [BC_FNEW] = MAKES_CLOSURE};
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
    for (int opcode = 0; opcode <= BC_JMP; opcode++) /* builds differ from there on */
        letters[opcode] = effect_of(opcode);
    printf("%s effects \"%s\"\n", group, letters);
    for (int opcode = 0; opcode < BC__MAX; opcode++) {
        const char *event = opcodes[opcode].event;
        print_metamethod("metamethods", opcode, "__", *event != '_' && strcmp(event, "call") ? event : NULL);
    }
}

static void print_traces(void)
{
    group = "traces";
    FIELD("upvalues", GCfuncL, uvptr, REFERENCE);
    FIELD("upvalue", GCupval, v, REFERENCE);
    furthest = 0;
    FIELD("snapshot_count", GCtrace, nsnap, 2);
    FIELD("ir_end", GCtrace, nins, 4);
    FIELD("ir", GCtrace, ir, 8);
    FIELD("first_constant", GCtrace, nk, 4);
    FIELD("map_size", GCtrace, nsnapmap, 4);
    FIELD("snapshots", GCtrace, snap, 8);
    FIELD("map", GCtrace, snapmap, 8);
    FIELD("start_prototype", GCtrace, startpt, REFERENCE);
    FIELD("start_pc", GCtrace, startpc, REFERENCE);
    FIELD("code_size", GCtrace, szmcode, 4);
    FIELD("code", GCtrace, mcode, 8);
    FIELD("loop", GCtrace, mcloop, 4);
    FIELD("number", GCtrace, traceno, 2);
    print_number("size", furthest);
    print_number("whole", (sizeof(GCtrace) + 7) & ~7);
}

#include "luajit_heap.h"
#include "luajit_roles.h"

int main(void)
{
    printf("version is luajit%s\n", LJ_GC64 ? "" : "32");
    print_constants();
    print_links();
    print_trace_constants();
    print_heap_constants();
    print_machine();
    if (LUAJIT_TARGET != LUAJIT_ARCH_X64) /* the rest is the same, but for the C frame */
        return 0;
    group = "layout";
    print_objects();
    print_prototype();
    print_tables();
    print_traces();
    print_heap();
    if (LJ_GC64) {
        print_bytecode();
        print_roles();
    }
    return 0;
}
