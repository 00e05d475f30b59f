#include "runtime/luajit/layouts.h"

#include "runtime/luajit/generated/luajit.h"

const struct vm_layout *luajit_layout(void)
{
    return &layout_luajit;
}

const struct table_layout *luajit_table_layout(enum vm_version version, unsigned variant)
{
    return version == VM_LUAJIT && !variant ? &tables_luajit : NULL;
}

const struct bytecode *luajit_bytecode(enum vm_version version)
{
    return version == VM_LUAJIT ? &bytecode_luajit : NULL;
}
