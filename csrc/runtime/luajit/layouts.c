#include "runtime/luajit/layouts.h"

#include "runtime/luajit/generated/luajit.h"
#include "runtime/luajit/generated/luajit32.h"

struct vm_layout luajit_layout(bool has_short_references)
{
    return has_short_references ? layout_luajit32 : layout_luajit;
}

const struct table_layout *luajit_table_layout(const struct vm_layout *layout, unsigned variant)
{
    return variant ? NULL : layout->high_bits ? &tables_luajit32 : &tables_luajit;
}

const struct heap_layout *luajit_heap_layout(const struct vm_layout *layout)
{
    return layout->high_bits ? &heap_luajit32 : &heap_luajit;
}

const struct trace_layout *luajit_trace_layout(const struct vm_layout *layout)
{
    return layout->high_bits ? &traces_luajit32 : &traces_luajit;
}

const struct bytecode *luajit_bytecode(const struct vm_layout *layout)
{
    (void)layout;
    return &bytecode_luajit;
}

const struct opcode_roles *luajit_roles(void)
{
    return &roles_luajit;
}
