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

/* What some other stacks have become here, so that the callers which they share are put in only once. */
struct stack_memo {
    size_t count;
    struct imported {
        uint32_t below; /* 1 + the stack that it was put on; 0 if it has not been */
        uint32_t stack;
    } * items;
};

/* Pushes one for the stacks from 1 to `count`. It is large and short-lived, so closing it frees it. */
void bind_new_memo(lua_State *L, size_t count);
struct stack_memo *bind_check_memo(lua_State *L, int index);

static inline bool memo_has(const struct stack_memo *memo, uint32_t other, uint32_t below)
{
    return other < memo->count && memo->items[other].below == below + 1;
}

static inline void memo_keep(struct stack_memo *memo, uint32_t other, uint32_t below, uint32_t stack)
{
    if (other < memo->count)
        memo->items[other] = (struct imported){below + 1, stack};
}

struct stacks_handle *bind_check_stacks(lua_State *L, int index);
/* Gives the stacks at `index`, if there are none yet, room for as many as `like` has. */
void bind_reserve_stacks(lua_State *L, int index, struct stack_table like);
/* The id of one of its stacks, which is at `index`. */
uint32_t bind_check_stack(lua_State *L, const struct stacks_handle *handle, int index);
/*
 * Pops a frame's number, a list of them or false, and puts those frames on top of a stack of the handle at
 * `index`, which has been checked.
 */
uint32_t bind_extend_stack(lua_State *L, int index, uint32_t stack);

/* The methods of lines.c, split.c and sums.c. */
int bind_lines_of_stacks(lua_State *L);
int bind_split_stack(lua_State *L);
int bind_prune_stacks(lua_State *L);
int bind_sum_stacks(lua_State *L);
int bind_classify_stacks(lua_State *L);
int bind_used_frames(lua_State *L);
