/* What LuaJIT 2.1 keeps in the same place in every build with references of one size. */
#pragma once

#include "runtime/lua_heap/layout.h"
#include "runtime/luajit/roles.h"

/* What only the reading of traces needs. */
struct trace_layout {
    uint8_t size; /* of the part that has these */
    uint8_t snapshot_count, ir_end, ir, first_constant, map_size, snapshots, map;
    uint8_t start_prototype, start_pc, code_size, code, loop, number;
    uint8_t whole;             /* the size of all of it, or nearly: builds differ */
    uint8_t upvalues, upvalue; /* in a closure, and where an upvalue points to its value */
};

/* The rest of the layout is for build.h to find. */
struct vm_layout luajit_layout(bool has_short_references);
const struct table_layout *luajit_table_layout(const struct vm_layout *layout, unsigned variant);
const struct heap_layout *luajit_heap_layout(const struct vm_layout *layout);
const struct trace_layout *luajit_trace_layout(const struct vm_layout *layout);
const struct bytecode *luajit_bytecode(const struct vm_layout *layout);
const struct opcode_roles *luajit_roles(void);

/* Such a constant takes the next place in the IR too. */
static inline bool is_wide_constant(const struct vm_layout *layout, char role)
{
    return role == IR_ROLE_NUMBER || role == IR_ROLE_LONG ||
           (!layout->high_bits && (role == IR_ROLE_OBJECT || role == IR_ROLE_POINTER));
}
