/*
 * Addresses as frames. Each bind_push_... pushes a list of frame tables, outermost first and never empty.
 * An address is looked up as it is, so move a return address back into its call first.
 */
#pragma once

#include "bind/bind.h"
#include "symbolize/symbolizer.h"

/* The symbolizer of a handle that core.namer made. Raises if it is closed. */
struct symbolizer *bind_check_namer(lua_State *L, int index);
void bind_push_native_frames(lua_State *L, struct symbolizer *symbolizer, struct object *object,
                             uint64_t address);
void bind_push_kernel_frames(lua_State *L, struct symbolizer *symbolizer, uint64_t address);
void bind_push_jit_frames(lua_State *L, struct symbolizer *symbolizer, struct jit_source *source,
                          uint64_t address, uint64_t place);
