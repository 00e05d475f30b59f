/* The part of luajit.c that prints what a walk of the heap needs. */
#pragma once

#include "lj_buf.h"
#include "lj_ctype.h"
#include "lj_gc.h"

static void print_heap_constants(void)
{
    group = "constants";
    print_number("JIT_CDATA", ~LJ_TCDATA);
    print_bits("JIT_WHITES", LJ_GC_WHITES);
    print_number("JIT_LAST_PHASE", GCSfinalize);
    print_number("JIT_TYPE_SHIFT", CTSHIFT_NUM);
    print_number("JIT_LAST_SIZED_TYPE", CT_HASSIZE);
    print_number("JIT_ATTRIBUTE_TYPE", CT_ATTRIB);
    print_bits("JIT_CHILD_TYPE", CTMASK_CID);
    print_number("JIT_TYPE_ROOM", offsetof(CTState, sizetab));
    REQUIRE(offsetof(CTState, tab) == 0 && offsetof(CType, info) == 0 && offsetof(CType, size) == 4);
    /* C data of a varying size follows two bytes of offset, two of overhead and four of length. */
    REQUIRE(cdataisv(&(GCcdata){.marked = JIT_IS_VARIABLE}) && sizeof(GCcdataVar) == 8);
    REQUIRE(offsetof(GCcdataVar, extra) == 2 && offsetof(GCcdataVar, len) == 4);
    REQUIRE((int)IRT_TAB == (int)~LJ_TTAB && (int)IRT_CDATA == (int)~LJ_TCDATA && LUA_YIELD == VM_YIELDED);
    REQUIRE(offsetof(global_State, registrytv) > offsetof(global_State, vmstate));
    REQUIRE(offsetof(global_State, jit_base) == FIELD_END(global_State, cur_L));
    REQUIRE(offsetof(global_State, gc) == offsetof(global_State, allocf) + 16);
    REQUIRE(offsetof(global_State, allocf) <= JIT_LAST_ALLOCATOR && offsetof(GCState, total) == 0);
    REQUIRE(sizeof(global_State) - offsetof(global_State, ctype_state) <= JIT_ROOT_WORDS * REFERENCE);
#ifdef sbufiscow /* builds since 2021 */
    print_number("JIT_BUFFER", UDTYPE_BUFFER);
    print_number("JIT_BUFFER_END", offsetof(SBufExt, e));
    print_number("JIT_BUFFER_START", offsetof(SBufExt, b));
    print_number("JIT_BUFFER_FLAGS", offsetof(SBufExt, L));
    print_bits("JIT_BUFFER_IS_LENT", SBUF_FLAG_COW);
    print_number("JIT_STRINGS_BEFORE", offsetof(global_State, vmstate) - offsetof(global_State, str.tab));
    REQUIRE(offsetof(global_State, allocf) == 0 && offsetof(StrInternState, mask) == 8);
    REQUIRE(offsetof(global_State, registrytv) > offsetof(global_State, tmptv2));
#else
    REQUIRE(offsetof(global_State, registrytv) < offsetof(global_State, tmptv));
    REQUIRE(offsetof(global_State, strhash) == 0 && offsetof(global_State, strmask) == 8);
#endif
}

static void print_heap(void)
{
    group = "heap";
    FIELD("global.white", GCState, currentwhite, 1);
    REQUIRE(offsetof(GCState, state) == FIELD_END(GCState, currentwhite) && offsetof(GCtab, nextgc) == 0);
    FIELD("global.lists[0]", GCState, root, REFERENCE);
    FIELD("global.lists[1]", GCState, mmudata, REFERENCE);
    FIELD("fixed.at", GCtab, marked, 1);
    print_bits("fixed.bit", LJ_GC_FIXED);
    print_number("table.size", sizeof(GCtab));
    FIELD("table.metatable", GCtab, metatable, REFERENCE);
    FIELD("table.array", GCtab, array, REFERENCE);
    FIELD("table.length", GCtab, asize, 4);
    FIELD("table.own_slots", GCtab, colo, 1);
    print_number("userdata.tag", ~LJ_TUDATA);
    print_number("userdata.size", sizeof(GCudata));
    FIELD("userdata.kind", GCudata, udtype, 1);
    FIELD("userdata.length", GCudata, len, 4);
    FIELD("userdata.metatable", GCudata, metatable, REFERENCE);
    FIELD("userdata.environment", GCudata, env, REFERENCE);
    FIELD("closure.count", GCfuncL, nupvalues, 1);
    FIELD("closure.environment", GCfuncL, env, REFERENCE);
    print_number("closure.upvalues", sizeLfunc(0));
    print_number("closure.values", sizeCfunc(0));
    print_number("upvalue.tag", ~LJ_TUPVAL);
    print_number("upvalue.size", sizeof(GCupval));
    FIELD("upvalue.value", GCupval, v, REFERENCE);
    REQUIRE(offsetof(GG_State, g) - offsetof(GG_State, L) == sizeof(lua_State)); /* which builds extend */
    FIELD("state.top", lua_State, top, 8);
    FIELD("state.globals", lua_State, env, REFERENCE);
    FIELD("state.slot_count", lua_State, stacksize, 4);
    print_number("cdata.size", sizeof(GCcdata));
    FIELD("cdata.type", GCcdata, ctypeid, 2);
    print_number("cdata.type_size", sizeof(CType));
}
