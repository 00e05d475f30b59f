/*
 * Lua frames for a sample that came without them. The VM is read as soon as can be, but it has run on. So
 * only a function that the sample's own registers and stack show to have been running is believed.
 */
#pragma once

#include "runtime/lua_common/cache.h"

/* The memory has been turned to the VM. The section is empty if no Lua was running. */
struct vm_section late_read(struct vm_memory *memory, struct vm *vm, const struct thread_view *sample,
                            bool is_blocked);
