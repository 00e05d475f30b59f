/*
 * A profile's stacks. Frames are numbers from 1, which Lua gives out. All memory is Lua's, so the collector
 * counts it and raising leaks nothing. Any allocation or look-up may run Lua code that adds stacks and so
 * moves them: ids stay good across one, pointers to nodes do not.
 */
#pragma once

#include "bind/bind.h"
#include "store/stacks.h"

struct stacks_handle {
    struct stack_table stacks;
    uint32_t last_frame;
};

struct stacks_handle *bind_check_stacks(lua_State *L, int index);
/* The id of one of its stacks, which is at `index`. */
uint32_t bind_check_stack(lua_State *L, const struct stacks_handle *handle, int index);
/*
 * Pops a frame's number, a list of them or false, and puts those frames on top of a stack of the handle at
 * `index`, which has been checked.
 */
uint32_t bind_extend_stack(lua_State *L, int index, uint32_t stack);

/* The methods of sums.c. */
int bind_prune_stacks(lua_State *L);
int bind_sum_stacks(lua_State *L);
int bind_classify_stacks(lua_State *L);
int bind_used_frames(lua_State *L);
