/* Where LuaJIT 2.1 keeps things, as built with 64-bit references. */
#pragma once

#include "runtime/lua_common/memory.h"

extern const struct vm_layout luajit_layout;
const struct table_layout *luajit_table_layout(enum vm_version version, unsigned variant);
