/* Where LuaJIT 2.1 keeps things, as built with 64-bit references. */
#pragma once

#include "runtime/lua_common/memory.h"

const struct vm_layout *luajit_layout(void);
const struct table_layout *luajit_table_layout(enum vm_version version, unsigned variant);
const struct bytecode *luajit_bytecode(enum vm_version version);
