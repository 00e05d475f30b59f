/* The part of puc.c that prints what a walk of the heap needs. */
#pragma once

#include "lfunc.h"
#include "lgc.h"
#include "lstring.h"
#include "ltable.h"

#ifndef LUA_EXTRASPACE
#define LUA_EXTRASPACE 0
#endif

static void print_global(void)
{
#if IS_55
    FIELD("global.count", global_State, GCtotalbytes, 8);
#else
    FIELD("global.count", global_State, totalbytes, 8);
#endif
    FIELD("global.strings", global_State, strt.hash, 8);
    FIELD("global.string_count", global_State, strt.size, 4);
    FIELD("global.metatables", global_State, mt, 8 * (LUA_TTHREAD + 1));
#if IS_51
    FIELD("global.lists[0]", global_State, rootgc, 8);
    FIELD("global.lists[1]", global_State, tmudata, 8);
    FIELD("state.globals", lua_State, l_gt, sizeof(TValue));
#else
    FIELD("global.debt", global_State, GCdebt, 8);
    FIELD("global.lists[0]", global_State, allgc, 8);
    FIELD("global.lists[1]", global_State, tobefnz, 8);
    FIELD("global.lists[2]", global_State, finobj, 8);
    REQUIRE(LUA_RIDX_GLOBALS == PUC_GLOBALS_INDEX);
#endif
    REQUIRE(offsetof(lua_State, next) == 0);
    REQUIRE(sizeof(global_State) + sizeof(lua_State) + LUA_EXTRASPACE <= PUC_LARGEST_CLOSED);
#if IS_51 || IS_52
    FIELD("fixed.at", lua_State, marked, 1);
    print_bits("fixed.bit", bitmask(FIXEDBIT));
#endif
}

static void print_table(void)
{
    print_number("table.size", sizeof(Table));
    FIELD("table.metatable", Table, metatable, 8);
    FIELD("table.array", Table, array, 8);
#if IS_55
    Table table = {.array = (Value *)64, .flags = BITDUMMY};
    FIELD("table.length", Table, asize, 4);
    FIELD("table.has_no_nodes.at", Table, flags, 1);
    print_bits("table.has_no_nodes.bit", BITDUMMY);
    REQUIRE(isdummy(&table) && getArrVal(&table, 1) == (Value *)48 && getArrTag(&table, 1) == (lu_byte *)69);
#elif SINCE_54
    FIELD("table.length", Table, alimit, 4);
    for (size_t at = 0; at < sizeof(Table); at++) {
        Table table = {0};
        ((char *)&table)[at] = (char)BITRAS;
        if (!isrealasize(&table))
            print_number("table.is_longer.at", at);
    }
    print_bits("table.is_longer.bit", BITRAS);
#else
    FIELD("table.length", Table, sizearray, 4);
#endif
#if !IS_55
    FIELD("table.last_free", Table, lastfree, 8);
#endif
}

static void print_userdata(void)
{
    print_number("userdata.tag", LUA_TUSERDATA);
#if IS_51 || IS_52
    print_number("userdata.size", sizeof(Udata));
    FIELD("userdata.length", Udata, uv.len, 8);
    FIELD("userdata.metatable", Udata, uv.metatable, 8);
    FIELD("userdata.environment", Udata, uv.env, 8);
#else
    FIELD("userdata.length", Udata, len, 8);
    FIELD("userdata.metatable", Udata, metatable, 8);
#endif
#if IS_53
    print_number("userdata.size", sizeof(UUdata));
    FIELD("userdata.values", Udata, user_, 8);
    FIELD("userdata.value_tag", Udata, ttuv_, 1);
#elif SINCE_54
    print_number("userdata.size", sizeudata(0, 0));
    print_number("userdata.values", offsetof(Udata, uv));
    FIELD("userdata.value_count", Udata, nuvalue, 2);
    REQUIRE(sizeof(UValue) == sizeof(TValue));
#endif
}

static void print_functions(void)
{
    FIELD("closure.count", LClosure, nupvalues, 1);
    print_number("closure.upvalues", offsetof(LClosure, upvals));
    print_number("closure.values", offsetof(CClosure, upvalue));
    REQUIRE(sizeLclosure(0) == offsetof(LClosure, upvals) && sizeCclosure(0) == offsetof(CClosure, upvalue));
#if IS_51
    FIELD("closure.environment", LClosure, env, 8);
#endif
#if !IS_53
    print_number("upvalue.tag", LUA_TUPVAL);
#endif
    print_number("upvalue.size", sizeof(UpVal));
    FIELD("upvalue.value", UpVal, v, 8);
    FIELD("children.items", Proto, p, 8);
    FIELD("children.count", Proto, sizep, 4);
    print_number("children.stride", 8);
}

static void print_thread(void)
{
    print_number("state.size", sizeof(lua_State) + LUA_EXTRASPACE);
    FIELD("state.top", lua_State, top, 8);
    FIELD("state.stack_end", lua_State, stack_last, 8);
    print_number("state.spare_slots", EXTRA_STACK + IS_51);
    FIELD("call.top", CallInfo, top, 8);
#if IS_51
    FIELD("state.call_count", lua_State, size_ci, 4);
    FIELD("call.base", CallInfo, base, 8);
#else
    FIELD("call.next", CallInfo, next, 8);
#endif
#if IS_52 || IS_53
    FIELD("call.base", CallInfo, u.l.base, 8);
    FIELD("call.yielder", CallInfo, extra, 8);
#endif
    REQUIRE(LUA_YIELD == VM_YIELDED);
}

static void print_heap(void)
{
    group = "heap";
    print_global();
    print_table();
    print_userdata();
    print_functions();
    print_thread();
#if IS_55
    print_number("string.apart", offsetof(TString, falloc));
    print_number("string.lent", sizeof(TString));
    REQUIRE(LSTRREG == -1 && LSTRFIX == -2);
#endif
    group = "constants";
#if !IS_51
    print_bits("PUC_IS_OBJECT", BIT_ISCOLLECTABLE);
#endif
}
