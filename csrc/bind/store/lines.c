/*
 * Rows as sorted lines of text. Each piece that a line may have is given a rank, so that a line can be held
 * and compared as a short key: its pieces' ranks, high byte first.
 */
#include <stdlib.h>
#include <string.h>

#include "bind/store/stacks.h"

/* A piece sorts differently at the end of a line than with a separator after it. */
struct ranks {
    uint32_t last, followed;
};

struct line {
    const uint8_t *key;
    uint32_t size, row;
};

struct lines {
    size_t count, next, width;
    struct line items[];
};

static int compare_lines(const void *one, const void *other)
{
    const struct line *a = one, *b = other;
    int order = memcmp(a->key, b->key, a->size < b->size ? a->size : b->size);
    return order ? order : (a->size > b->size) - (a->size < b->size);
}

static uint8_t *put_before(uint8_t *end, uint32_t rank, size_t width)
{
    for (; width--; rank >>= 8)
        *--end = (uint8_t)rank;
    return end;
}

static int next_line(lua_State *L)
{
    enum { WEIGHTS = 1, PIECES, LINES };
    struct lines *lines = lua_touserdata(L, lua_upvalueindex(LINES));
    if (lines->next == lines->count)
        return 0;
    const struct line *line = &lines->items[lines->next];
    luaL_Buffer buffer;
    luaL_buffinit(L, &buffer);
    for (const uint8_t *at = line->key; at < line->key + line->size;) {
        lua_Integer rank = 0;
        for (size_t i = 0; i < lines->width; i++)
            rank = rank << 8 | *at++;
        lua_rawgeti(L, lua_upvalueindex(PIECES), rank);
        luaL_addvalue(&buffer);
    }
    luaL_pushresult(&buffer);
    lua_pushinteger(L, 0);
    for (; lines->next < lines->count && !compare_lines(line, &lines->items[lines->next]); lines->next++) {
        lua_rawgeti(L, lua_upvalueindex(WEIGHTS), lines->items[lines->next].row);
        lua_arith(L, LUA_OPADD);
    }
    return 2;
}

enum { SELF = 1, STACK_COLUMN, START_COLUMN, LAST_RANKS, FOLLOWED_RANKS, WEIGHT_COLUMN, PIECE_LIST };

static lua_Integer integer_at(lua_State *L, int list, lua_Integer index)
{
    lua_rawgeti(L, list, index);
    lua_Integer value = lua_tointeger(L, -1);
    lua_pop(L, 1);
    return value;
}

static uint32_t stack_at(lua_State *L, const struct stacks_handle *handle, size_t row)
{
    lua_rawgeti(L, STACK_COLUMN, (lua_Integer)row);
    uint32_t stack = bind_check_stack(L, handle, -1);
    lua_pop(L, 1);
    return stack;
}

/*
 * lines(stacks, starts, last, followed, weights, pieces) -> an iterator of each distinct line and its weight.
 * `pieces` is sorted; starts[row], if any, and last[frame] and followed[frame] are places in it.
 */
int bind_lines_of_stacks(lua_State *L)
{
    const struct stacks_handle *handle = bind_check_stacks(L, SELF), bounds = *handle;
    for (int list = STACK_COLUMN; list <= PIECE_LIST; list++)
        luaL_checktype(L, list, LUA_TTABLE);
    lua_settop(L, PIECE_LIST);
    size_t count = lua_rawlen(L, STACK_COLUMN), width = lua_rawlen(L, PIECE_LIST) >> 16 ? 4 : 2, size = 0;
    struct lines *lines = lua_newuserdatauv(L, sizeof *lines + count * sizeof *lines->items, 0);
    *lines = (struct lines){count, 0, width};
    for (size_t row = 1; row <= count; row++) {
        size_t pieces = stacks_depth(&handle->stacks, stack_at(L, &bounds, row));
        pieces += integer_at(L, START_COLUMN, (lua_Integer)row) != 0;
        lines->items[row - 1] = (struct line){NULL, (uint32_t)(width * pieces), (uint32_t)row};
        size += width * pieces;
    }
    uint8_t *end = lua_newuserdatauv(L, size, 0);
    struct ranks *ranks = lua_newuserdatauv(L, (bounds.last_frame + 1UL) * sizeof *ranks, 0);
    for (uint32_t frame = 1; frame <= bounds.last_frame; frame++)
        ranks[frame] = (struct ranks){(uint32_t)integer_at(L, LAST_RANKS, frame),
                                      (uint32_t)integer_at(L, FOLLOWED_RANKS, frame)};
    for (struct line *line = lines->items; line < lines->items + count; line++) {
        line->key = end;
        uint8_t *at = end += line->size;
        for (uint32_t stack = stack_at(L, &bounds, line->row); stack != STACKS_EMPTY;) {
            struct stack_node node = stacks_top(&handle->stacks, stack);
            at = put_before(at, at == end ? ranks[node.frame].last : ranks[node.frame].followed, width);
            stack = node.parent;
        }
        if (at > line->key)
            put_before(at, (uint32_t)integer_at(L, START_COLUMN, line->row), width);
    }
    lua_pop(L, 1);
    qsort(lines->items, count, sizeof *lines->items, compare_lines);
    lua_pushcclosure(L, next_line, 4);
    return 1;
}
