/* The lines and the names of a function, which lie in arrays of their own. */
#pragma once

#include "runtime/lua_common/call_site.h"

void puc_read_details(struct prototype *prototype, struct vm_memory *memory);
/* As a dialect's `look_up`. */
bool puc_look_up(struct vm_memory *memory, const struct vm_entry *caller, struct call_name name,
                 struct vm_entry *function);
