/* Plans and captured values, between Lua and C. */
#pragma once

#include "bind/bind.h"
#include "sampler/sample.h"

/* A plan is a string of steps. */
void bind_check_plan(lua_State *L, int index, struct capture_plan *plan);
/* Pushes one that is settled. */
void bind_push_value(lua_State *L, const struct value *value);
/* Gives the table on top of the stack its `values`, unless all are hidden. names[number] is each one's name.
 */
void bind_set_values(lua_State *L, int names, struct values values);

void bind_open_event_ring(lua_State *L);
void bind_open_ledger(lua_State *L);
void bind_open_map_ring(lua_State *L);
void bind_open_memory(lua_State *L);
/* core.system_calls() -> the numbers of those that the headers had, by name. */
void bind_open_system_calls(lua_State *L);
