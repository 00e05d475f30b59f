/* The lines and the names of a function, which are packed at the end of its prototype. */
#pragma once

#include "runtime/lua_common/call_site.h"

void luajit_read_details(struct prototype *prototype, struct vm_memory *memory);
/* The function in an upvalue of a closure. False if it holds none. */
bool luajit_upvalue(struct vm_memory *memory, uint64_t closure, uint32_t index, struct vm_entry *function);
/* The address of a function's constant; 0 if it cannot be read. */
uint64_t luajit_constant(struct vm_memory *memory, const struct vm_entry *function, uint32_t index);
/* As a dialect's `look_up`. */
bool luajit_look_up(struct vm_memory *memory, const struct vm_entry *caller, struct call_name name,
                    struct vm_entry *function);
