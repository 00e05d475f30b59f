#include "runtime/lua/layouts.h"

#include "runtime/lua/generated/lua51.h"
#include "runtime/lua/generated/lua53.h"
#include "runtime/lua/generated/lua54.h"
#include "runtime/lua/generated/redis.h"

#define MAX_VARIANTS 2

static const struct {
    const struct vm_layout *layout;
    const struct bytecode *bytecode;
    const struct table_layout *tables[MAX_VARIANTS];
} versions[] = {
    [VM_LUA51] = {&layout_lua51, &bytecode_lua51, {&tables_lua51, &tables_redis}},
    [VM_LUA53] = {&layout_lua53, &bytecode_lua53, {&tables_lua53}},
    [VM_LUA54] = {&layout_lua54, &bytecode_lua54, {&tables_lua54}},
};

const struct vm_layout *puc_layout(enum vm_version version)
{
    return versions[version].layout;
}

const struct table_layout *puc_table_layout(enum vm_version version, unsigned variant)
{
    return variant < MAX_VARIANTS ? versions[version].tables[variant] : NULL;
}

const struct bytecode *puc_bytecode(enum vm_version version)
{
    return versions[version].bytecode;
}
