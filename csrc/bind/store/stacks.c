#include "bind/store/stacks.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define STACKS "prof.stacks"
#define MEMO "prof.stack_memo"
#define MAX_STACKS (1U << 31)
#define SHORT_PATH 256

struct stacks_handle *bind_check_stacks(lua_State *L, int index)
{
    return luaL_checkudata(L, index, STACKS);
}

uint32_t bind_check_stack(lua_State *L, const struct stacks_handle *handle, int index)
{
    int is_integer;
    lua_Unsigned id = (lua_Unsigned)lua_tointegerx(L, index, &is_integer);
    if (!is_integer || id > handle->stacks.count)
        luaL_error(L, "%s is not the number of one of the profile's stacks", luaL_tolstring(L, index, NULL));
    return (uint32_t)id;
}

/* Leaves the stacks at `index` as they are if a finalizer adds to them in the meantime. */
static void resize(lua_State *L, int index, struct stacks_size size)
{
    struct stack_table *stacks = &((struct stacks_handle *)lua_touserdata(L, index))->stacks;
    size_t count = stacks->count;
    if (count >= MAX_STACKS / 2)
        luaL_error(L, "the profile has too many stacks");
    void *memory = lua_newuserdatauv(L, stacks_bytes(size), 0);
    if (stacks->count == count) {
        stacks_move(stacks, memory, size);
        lua_setiuservalue(L, index, 1);
    } else {
        lua_pop(L, 1);
    }
}

static uint32_t push_frame(lua_State *L, int index, uint32_t stack)
{
    struct stacks_handle *handle = lua_touserdata(L, index);
    lua_Integer frame = lua_tointeger(L, -1);
    if (frame < 1 || frame >= MAX_STACKS)
        luaL_error(L, "a frame has no number");
    lua_pop(L, 1);
    while (stacks_are_full(&handle->stacks))
        resize(L, index, stacks_next_size(&handle->stacks));
    if (frame > handle->last_frame)
        handle->last_frame = (uint32_t)frame;
    return stacks_push(&handle->stacks, stack, (uint32_t)frame);
}

uint32_t bind_extend_stack(lua_State *L, int index, uint32_t stack)
{
    int type = lua_type(L, -1);
    if (type == LUA_TTABLE) {
        for (lua_Integer i = 1; lua_rawgeti(L, -1, i) != LUA_TNIL; i++)
            stack = push_frame(L, index, stack);
        lua_pop(L, 2);
    } else if (type == LUA_TBOOLEAN) {
        lua_pop(L, 1);
    } else {
        stack = push_frame(L, index, stack);
    }
    return stack;
}

/* A copy of a stack's frames, leaf first. */
struct path {
    uint32_t *frames;
    size_t depth;
    uint32_t room[SHORT_PATH];
};

/* A long one lies in a value that stays on Lua's stack. */
static void unfold(lua_State *L, int handle_index, int stack_index, struct path *path)
{
    const struct stacks_handle *handle = bind_check_stacks(L, handle_index);
    uint32_t stack = bind_check_stack(L, handle, stack_index);
    path->frames = path->room;
    path->depth = stacks_unfold(&handle->stacks, stack, path->room, SHORT_PATH);
    if (path->depth == SHORT_PATH) {
        size_t depth = stacks_depth(&handle->stacks, stack);
        path->frames = lua_newuserdatauv(L, depth * sizeof *path->frames, 0);
        path->depth = stacks_unfold(&handle->stacks, stack, path->frames, depth);
    }
}

void bind_reserve_stacks(lua_State *L, int index, struct stack_table like)
{
    if (like.count && !bind_check_stacks(L, index)->stacks.count)
        resize(L, index, (struct stacks_size){like.count + like.count / 16 + 1, like.room.slots});
}

/* core.stacks(like) -> none yet, with room for as many as `like` has if that is given */
static int new_stacks(lua_State *L)
{
    struct stack_table like =
        lua_isnoneornil(L, 1) ? (struct stack_table){0} : bind_check_stacks(L, 1)->stacks;
    bind_new(L, STACKS, sizeof(struct stacks_handle), 1);
    bind_reserve_stacks(L, lua_gettop(L), like);
    return 1;
}

/*
 * push(below, list, numbers, frames) -> the stack with the frames numbers[item] on top of `below`, whether
 * all the items are tables, and whether they are those of `frames`; or nil and the position of one that has
 * no number
 */
static int push_list(lua_State *L)
{
    enum { SELF = 1, BELOW, LIST, NUMBERS, FRAMES };
    uint32_t stack = bind_check_stack(L, bind_check_stacks(L, SELF), BELOW);
    luaL_checktype(L, FRAMES, LUA_TTABLE);
    bool are_tables = true, are_own = true;
    for (lua_Integer depth = 1, length = luaL_len(L, LIST); depth <= length; depth++) {
        are_tables &= lua_geti(L, LIST, depth) == LUA_TTABLE;
        lua_pushvalue(L, -1);
        if (lua_gettable(L, NUMBERS) == LUA_TNIL) {
            lua_pushinteger(L, depth);
            return 2;
        }
        lua_rawgeti(L, FRAMES, lua_tointeger(L, -1));
        are_own &= lua_rawequal(L, -1, -3);
        lua_pop(L, 1);
        stack = push_frame(L, SELF, stack);
        lua_pop(L, 1);
    }
    lua_pushinteger(L, stack);
    lua_pushboolean(L, are_tables);
    lua_pushboolean(L, are_own);
    return 3;
}

void bind_new_memo(lua_State *L, size_t count)
{
    struct stack_memo *memo = bind_new(L, MEMO, sizeof *memo, 0);
    memo->items = calloc(count + 1, sizeof *memo->items);
    memo->count = memo->items ? count + 1 : 0; /* without it, all is merely slower */
}

static int close_memo(lua_State *L)
{
    struct stack_memo *memo = bind_check_memo(L, 1);
    free(memo->items);
    *memo = (struct stack_memo){0};
    return 0;
}

struct stack_memo *bind_check_memo(lua_State *L, int index)
{
    return luaL_checkudata(L, index, MEMO);
}

/* memo() -> what `import` needs to take these stacks, by one map of frames, to one place */
static int new_memo(lua_State *L)
{
    bind_new_memo(L, bind_check_stacks(L, 1)->stacks.count);
    return 1;
}

/* import(below, other, stack, numbers, memo) -> the same, with numbers[frame] for each frame of the other's
 * stack
 */
static int import(lua_State *L)
{
    enum { SELF = 1, BELOW, OTHER, STACK, NUMBERS, KNOWN };
    uint32_t below = bind_check_stack(L, bind_check_stacks(L, SELF), BELOW), room[SHORT_PATH], *path = room;
    const struct stacks_handle *other = bind_check_stacks(L, OTHER);
    struct stack_memo *memo = bind_check_memo(L, KNOWN);
    uint32_t leaf = bind_check_stack(L, other, STACK), known = leaf;
    luaL_checktype(L, NUMBERS, LUA_TTABLE);
    size_t depth = 0;
    for (; known != STACKS_EMPTY && !memo_has(memo, known, below);
         known = stacks_top(&other->stacks, known).parent)
        depth++;
    uint32_t stack = known == STACKS_EMPTY ? below : memo->items[known].stack;
    if (depth > SHORT_PATH)
        path = lua_newuserdatauv(L, depth * sizeof *path, 0);
    for (size_t at = depth; at-- > 0; leaf = stacks_top(&other->stacks, leaf).parent)
        path[at] = leaf;
    for (size_t at = 0; at < depth; at++) {
        lua_geti(L, NUMBERS, stacks_top(&other->stacks, path[at]).frame);
        memo_keep(memo, path[at], below, stack = bind_extend_stack(L, SELF, stack));
    }
    lua_pushinteger(L, stack);
    return 1;
}

/* top(stack) -> its last frame, and the stack below that; nothing for the empty one */
static int top(lua_State *L)
{
    const struct stacks_handle *handle = bind_check_stacks(L, 1);
    uint32_t stack = bind_check_stack(L, handle, 2);
    if (stack == STACKS_EMPTY)
        return 0;
    lua_pushinteger(L, stacks_top(&handle->stacks, stack).frame);
    lua_pushinteger(L, stacks_top(&handle->stacks, stack).parent);
    return 2;
}

/* deepest() -> how many frames the longest stack has */
static int deepest(lua_State *L)
{
    const struct stack_table *stacks = &bind_check_stacks(L, 1)->stacks;
    size_t count = stacks->count;
    uint32_t *depths = lua_newuserdatauv(L, (count + 1) * sizeof *depths, 0), most = depths[0] = 0;
    for (uint32_t id = 1; id <= count; id++) {
        depths[id] = depths[stacks_top(stacks, id).parent] + 1;
        most = depths[id] > most ? depths[id] : most;
    }
    lua_pushinteger(L, most);
    return 1;
}

/* list(stack, frames, map) -> frames[number] for each of its frames, root first; or with a map, map[that] */
static int list(lua_State *L)
{
    enum { SELF = 1, STACK, FRAMES, MAP };
    luaL_checktype(L, FRAMES, LUA_TTABLE);
    bool has_map = !lua_isnoneornil(L, MAP);
    struct path path;
    unfold(L, SELF, STACK, &path);
    lua_createtable(L, (int)path.depth, 0);
    for (size_t at = 1; at <= path.depth; at++) {
        lua_rawgeti(L, FRAMES, path.frames[path.depth - at]);
        if (has_map)
            lua_gettable(L, MAP);
        lua_rawseti(L, -2, (lua_Integer)at);
    }
    return 1;
}

/* join(stack, frames, texts, separator) -> table.concat of such a list */
static int join(lua_State *L)
{
    enum { SELF = 1, STACK, FRAMES, TEXTS, SEPARATOR };
    luaL_checktype(L, FRAMES, LUA_TTABLE);
    size_t size;
    const char *separator = luaL_checklstring(L, SEPARATOR, &size);
    struct path path;
    unfold(L, SELF, STACK, &path);
    luaL_Buffer buffer;
    luaL_buffinit(L, &buffer);
    while (path.depth-- > 0) {
        lua_rawgeti(L, FRAMES, path.frames[path.depth]);
        lua_gettable(L, TEXTS);
        if (!lua_isstring(L, -1))
            return luaL_error(L, "tables:join: a frame's text must be a string, not %s",
                              luaL_typename(L, -1));
        luaL_addvalue(&buffer);
        luaL_addlstring(&buffer, separator, path.depth ? size : 0);
    }
    luaL_pushresult(&buffer);
    return 1;
}

void bind_open_stacks(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"push", push_list},
        {"split", bind_split_stack},
        {"memo", new_memo},
        {"lines", bind_lines_of_stacks},
        {"import", import},
        {"top", top},
        {"deepest", deepest},
        {"list", list},
        {"join", join},
        {"prune", bind_prune_stacks},
        {"sum", bind_sum_stacks},
        {"classify", bind_classify_stacks},
        {"used", bind_used_frames},
        {NULL, NULL},
    };
    bind_class(L, MEMO, (const luaL_Reg[]){{NULL, NULL}}, close_memo);
    luaL_newmetatable(L, STACKS);
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
    lua_pushcfunction(L, new_stacks);
    lua_setfield(L, -2, "stacks");
}
