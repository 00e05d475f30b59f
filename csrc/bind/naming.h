/* What the symbolizer's bindings share. */
#pragma once

#include "bind/frames.h"

/* The symbolizer of a handle that core.symbolizer made. Raises if it is closed. */
struct symbolizer *bind_check_symbolizer(lua_State *L, int index);
/*
 * Names an address in the target at `index`: a file or a JIT source, true for the kernel, or else a string
 * that says why it has no name.
 */
void bind_name_address(lua_State *L, struct symbolizer *symbolizer, int index, uint64_t address,
                       struct named_address *named);

/* symbolizer:listing(target, addresses, as_json, quote), core.addresses(text) and core.read_input() */
int bind_listing(lua_State *L);
int bind_parse_addresses(lua_State *L);
int bind_read_input(lua_State *L);

/* Pushes a closed handle. */
struct object **bind_new_elf(lua_State *L);
struct object *bind_check_elf(lua_State *L, int index);
/*
 * symbolizer:exits(elf, address) -> the fields of a struct exits, with the names of its slots ("" if not
 * known) as `imports`; or for a stub, the name of the function that it leads to
 */
int bind_exits(lua_State *L);
/* symbolizer:functions(elf, { symbol = true ... }) -> { symbol = address ... } of those that it defines */
int bind_functions(lua_State *L);
/* symbolizer:variable(elf, name) -> its address and size, whether it is static, and whether each thread's own
 */
int bind_variable(lua_State *L);
/* elf:callers(function, limit) -> return addresses */
int bind_callers(lua_State *L);
