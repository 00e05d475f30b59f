#pragma once

#include "bind/bind.h"
#include "tables.h"

/*
 * Reads { tests = { { field = "pid", ranges = { {low, high}... } } or { field = "comm", glob = "a*" }... },
 * truth = { [0] = boolean... } }. Bit n - 1 of an index into `truth` is the result of test n.
 */
void bind_check_task_filter(lua_State *L, int index, struct task_filter *filter);
