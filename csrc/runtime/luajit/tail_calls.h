/*
 * LuaJIT keeps no sign of a tail call, so its tracebacks give a function the name of the one that it has
 * replaced. This looks at what that name stands for, and follows its tail calls to the true one.
 */
#pragma once

#include "runtime/lua_common/chain.h"

/* As a dialect's `check_name`. */
struct call_name tail_calls_check(struct vm_cache *cache, struct vm_memory *memory,
                                  const struct modules *modules, const struct link *callee,
                                  struct call_name name);
/* The first tail call after an instruction; 0 if there is none. */
uint32_t tail_calls_next(const struct prototype *prototype, uint32_t pc);
