/* What only a walk of a Lua heap reads. Offsets are 0 for what a version lacks. */
#pragma once

#include "runtime/lua_common/memory.h"

struct flag_place {
    uint8_t at, bit;
};

struct heap_layout {
    struct { /* LuaJIT's are from the collector's state, which builds put in different places */
        uint16_t count, debt, strings, string_count, metatables, white;
        uint16_t lists[3]; /* of all objects, but for some Luas' short strings */
    } global;
    struct flag_place fixed; /* of an object that is never collected, unless those have a list of their own */
    struct {
        uint8_t size, metatable, array, length, last_free;
        uint8_t own_slots;           /* that were allocated with it */
        struct flag_place is_longer; /* its array goes on to the next power of two */
        struct flag_place has_no_nodes;
    } table;
    struct {
        uint8_t apart, lent; /* the sizes of a long one's header, with its own text and with a host's */
    } string;
    struct {
        uint8_t tag, size, kind, length, metatable, environment;
        uint8_t values, value_count, value_tag;
    } userdata;
    struct {
        uint8_t count, environment;
        uint8_t upvalues, values; /* of a Lua function and of a C function: each ends its header */
    } closure;
    struct {
        uint8_t tag, size, value;
    } upvalue;
    struct vm_array children; /* of a prototype */
    struct {
        uint8_t size, top, globals;
        uint8_t stack_end, spare_slots, slot_count, call_count;
    } state;
    struct {
        uint8_t top, next;
        uint8_t base;    /* until Lua 5.3 */
        uint8_t yielder; /* where a call that has yielded keeps its function's offset */
    } call;
    struct {
        uint8_t size, type, type_size;
    } cdata;
};
