/* The passes over all of a profile's rows. Rows come as columns: a list of stacks, and one of weights. */
#include "store/sums.h"

#include <string.h>

#include "bind/store/stacks.h"

enum { SELF = 1, STACK_COLUMN, WEIGHT_COLUMN };

/* Scratch memory has room for the stacks that there are now, so a pass goes by a copy of their count. */
static struct stacks_handle check_bounds(lua_State *L)
{
    luaL_checktype(L, STACK_COLUMN, LUA_TTABLE);
    return *bind_check_stacks(L, SELF);
}

static const struct stack_table *current(lua_State *L)
{
    return &((const struct stacks_handle *)lua_touserdata(L, SELF))->stacks;
}

static void *push_zeroes(lua_State *L, size_t count, size_t size)
{
    return memset(lua_newuserdatauv(L, count * size, 0), 0, count * size);
}

static uint32_t stack_of(lua_State *L, const struct stacks_handle *bounds, lua_Integer row)
{
    lua_rawgeti(L, STACK_COLUMN, row);
    uint32_t stack = bind_check_stack(L, bounds, -1);
    lua_pop(L, 1);
    return stack;
}

static long double weight_of(lua_State *L, lua_Integer row)
{
    lua_rawgeti(L, WEIGHT_COLUMN, row);
    long double weight = lua_isinteger(L, -1) ? (long double)lua_tointeger(L, -1) : lua_tonumber(L, -1);
    lua_pop(L, 1);
    return weight;
}

/*
 * prune(stacks, weights, least) -> the call tree without the nodes that weigh less: for each node its caller,
 * and for each row the last node that it reaches. The root is 0. A negative weight counts as none.
 */
int bind_prune_stacks(lua_State *L)
{
    struct stacks_handle bounds = check_bounds(L);
    luaL_checktype(L, WEIGHT_COLUMN, LUA_TTABLE);
    double least = luaL_checknumber(L, 4);
    lua_Integer rows = (lua_Integer)lua_rawlen(L, STACK_COLUMN);
    union tree_node *nodes = push_zeroes(L, bounds.stacks.count + 1, sizeof *nodes);
    for (lua_Integer row = 1; row <= rows; row++) {
        double weight = (double)weight_of(L, row);
        nodes[stack_of(L, &bounds, row)].weight += weight > 0 ? weight : 0;
    }
    sums_prune(current(L), nodes, bounds.stacks.count, least);
    lua_newtable(L);
    for (uint32_t id = 1; id <= bounds.stacks.count; id++) {
        if (nodes[id].is_kept) {
            lua_pushinteger(L, nodes[stacks_top(current(L), id).parent].number);
            lua_rawseti(L, -2, nodes[id].number);
        }
    }
    lua_createtable(L, (int)rows, 0);
    for (lua_Integer row = 1; row <= rows; row++) {
        lua_pushinteger(L, nodes[stack_of(L, &bounds, row)].number);
        lua_rawseti(L, -2, row);
    }
    return 2;
}

static void push_sum(lua_State *L, long double sum)
{
    if (sum >= LUA_MININTEGER && sum <= LUA_MAXINTEGER && sum == (long double)(lua_Integer)sum)
        lua_pushinteger(L, (lua_Integer)sum);
    else
        lua_pushnumber(L, (lua_Number)sum);
}

/*
 * sum(stacks, weights, groups, count) -> for each group from 1 to `count`, the weight of the rows that have
 * one of its frames, where groups[frame] is a frame's group
 */
int bind_sum_stacks(lua_State *L)
{
    enum { GROUPS = 4, COUNT };
    struct stacks_handle bounds = check_bounds(L);
    luaL_checktype(L, WEIGHT_COLUMN, LUA_TTABLE);
    luaL_checktype(L, GROUPS, LUA_TTABLE);
    lua_Integer count = luaL_checkinteger(L, COUNT), rows = (lua_Integer)lua_rawlen(L, STACK_COLUMN);
    luaL_argcheck(L, count >= 0 && count <= INT32_MAX, COUNT, "out of range");
    uint32_t *group_of = push_zeroes(L, bounds.last_frame + 1UL, sizeof *group_of);
    for (uint32_t frame = 1; frame <= bounds.last_frame; frame++) {
        lua_rawgeti(L, GROUPS, frame);
        lua_Integer group = lua_tointeger(L, -1);
        luaL_argcheck(L, group >= 0 && group <= count, GROUPS, "out of range");
        group_of[frame] = (uint32_t)group;
        lua_pop(L, 1);
    }
    /* Lua aligns a userdata for a double only. */
    char *memory = push_zeroes(L, (size_t)count + 2, sizeof(struct group_sum));
    struct group_sum *groups = (void *)(memory + -(uintptr_t)memory % _Alignof(struct group_sum));
    for (lua_Integer row = 1; row <= rows; row++)
        sums_add_to_groups(current(L), stack_of(L, &bounds, row), (size_t)row, weight_of(L, row), group_of,
                           groups);
    lua_createtable(L, (int)count, 0);
    for (lua_Integer group = 1; group <= count; group++) {
        push_sum(L, groups[group].weight);
        lua_rawseti(L, -2, group);
    }
    return 1;
}

/* classify(stacks, classes) -> each row's class as sums_classify gives it, where classes[frame] is a frame's
 */
int bind_classify_stacks(lua_State *L)
{
    enum { CLASSES = 3 };
    struct stacks_handle bounds = check_bounds(L);
    luaL_checktype(L, CLASSES, LUA_TTABLE);
    uint32_t *class_of = push_zeroes(L, bounds.last_frame + 1UL, sizeof *class_of);
    for (uint32_t frame = 1; frame <= bounds.last_frame; frame++) {
        lua_rawgeti(L, CLASSES, frame);
        class_of[frame] = (uint32_t)lua_tointeger(L, -1);
        lua_pop(L, 1);
    }
    uint32_t *nodes = push_zeroes(L, bounds.stacks.count + 1, sizeof *nodes);
    sums_classify(current(L), nodes, bounds.stacks.count, class_of);
    lua_Integer rows = (lua_Integer)lua_rawlen(L, STACK_COLUMN);
    lua_createtable(L, (int)rows, 0);
    for (lua_Integer row = 1; row <= rows; row++) {
        lua_pushinteger(L, nodes[stack_of(L, &bounds, row)]);
        lua_rawseti(L, -2, row);
    }
    return 1;
}

/* used(stacks) -> the frames that they have, each once */
int bind_used_frames(lua_State *L)
{
    struct stacks_handle bounds = check_bounds(L);
    bool *is_visited = push_zeroes(L, bounds.stacks.count + 1, sizeof *is_visited);
    bool *is_used = push_zeroes(L, bounds.last_frame + 1UL, sizeof *is_used);
    is_visited[STACKS_EMPTY] = true;
    for (lua_Integer row = (lua_Integer)lua_rawlen(L, STACK_COLUMN); row > 0; row--) {
        for (uint32_t id = stack_of(L, &bounds, row); !is_visited[id]; id = stacks_top(current(L), id).parent)
            is_visited[id] = is_used[stacks_top(current(L), id).frame] = true;
    }
    lua_newtable(L);
    for (lua_Integer frame = 1, count = 0; frame <= bounds.last_frame; frame++) {
        if (is_used[frame]) {
            lua_pushinteger(L, frame);
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}
