/* The lines and the names of a function, which lie in arrays of their own. */
#pragma once

#include "runtime/lua_common/prototype.h"

void puc_read_details(struct prototype *prototype, struct vm_memory *memory);
