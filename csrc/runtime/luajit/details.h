/* The lines and the names of a function, which are packed at the end of its prototype. */
#pragma once

#include "runtime/lua_common/prototype.h"

void luajit_read_details(struct prototype *prototype, struct vm_memory *memory);
