/* Finds each Lua frame's place among the native ones, and which of those are the VM's own work. */
#pragma once

#include "runtime/lua_common/chain.h"

/* `absence` is the reason to give for a native frame of the interpreter that the chain has nothing for. */
void place_chain(struct chain *chain, const struct vm *vm, const char *absence, struct weaving *weaving);
