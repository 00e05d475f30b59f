/* Where each supported version keeps things, as built for a 64-bit machine with its default configuration. */
#pragma once

#include "runtime/lua_common/memory.h"

const struct vm_layout *puc_layout(enum vm_version version);
const struct table_layout *puc_table_layout(enum vm_version version, unsigned variant);
const struct bytecode *puc_bytecode(enum vm_version version);
