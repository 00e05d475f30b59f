/* Stacks from text. In a sorted file most of a line is the one before, so only the rest is looked at. */
#include "base/hash.h"
#include "bind/store/stacks.h"

#define COMPARED_AT_ONCE 64

struct span {
    const char *bytes;
    size_t size;
};

/* A text and the first and last position in it, as string.sub takes them but never out of range. */
static struct span check_span(lua_State *L, int index)
{
    size_t size;
    const char *text = luaL_checklstring(L, index, &size);
    lua_Integer first = luaL_optinteger(L, index + 1, 1),
                last = luaL_optinteger(L, index + 2, (lua_Integer)size);
    if (first < 1 || last > (lua_Integer)size || last < first - 1)
        luaL_error(L, "tables:splitter: %I to %I is no part of the text", first, last);
    return (struct span){text + first - 1, (size_t)(last - first + 1)};
}

/* Where the pieces end that two texts both start with. */
static size_t shared_pieces(struct span a, struct span b, char separator)
{
    size_t same = 0, size = a.size < b.size ? a.size : b.size;
    while (same + COMPARED_AT_ONCE <= size && memcmp(a.bytes + same, b.bytes + same, COMPARED_AT_ONCE) == 0)
        same += COMPARED_AT_ONCE;
    while (same + sizeof(uint64_t) <= size && memcmp(a.bytes + same, b.bytes + same, sizeof(uint64_t)) == 0)
        same += sizeof(uint64_t);
    const char *last = memrchr(a.bytes, separator, same);
    return last ? (size_t)(last - a.bytes) + 1 : 0;
}

static size_t piece_length(struct span text, size_t at, char separator)
{
    const char *stop = memchr(text.bytes + at, separator, text.size - at);
    return stop ? (size_t)(stop - text.bytes) - at : text.size - at;
}

enum { SELF = 1, SEPARATOR, NUMBERS, BELOW, TEXT, LAST_STACK = TEXT + 3, LAST_TEXT };

/* Pushes numbers[piece]. It is kept under the piece's hash too, since to make a string of it takes far
 * longer. */
static void push_number(lua_State *L, const char *piece, size_t length)
{
    lua_Integer key = (lua_Integer)hash_bytes(0, piece, length);
    if (lua_rawgeti(L, NUMBERS, key) != LUA_TNIL)
        return;
    lua_pop(L, 1);
    lua_pushlstring(L, piece, length);
    lua_gettable(L, NUMBERS);
    lua_pushvalue(L, -1);
    lua_rawseti(L, NUMBERS, key);
}

/*
 * split(separator, numbers, below, text, first, last, last_stack, last_text, first, last) -> the stack with
 * the frame numbers[piece] on top of `below`, for each piece that is not empty. The earlier text was on the
 * same.
 */
int bind_split_stack(lua_State *L)
{
    const struct stacks_handle *handle = bind_check_stacks(L, SELF);
    struct span text = check_span(L, TEXT), last = check_span(L, LAST_TEXT);
    char separator = *luaL_checkstring(L, SEPARATOR);
    luaL_checktype(L, NUMBERS, LUA_TTABLE);
    size_t from = shared_pieces(text, last, separator);
    uint32_t stack = bind_check_stack(L, handle, from ? LAST_STACK : BELOW);
    for (size_t at = from, length; from && at < last.size && stack != STACKS_EMPTY; at += length + 1) {
        length = piece_length(last, at, separator);
        stack = length ? stacks_top(&handle->stacks, stack).parent : stack;
    }
    for (size_t at = from, length; at < text.size; at += length + 1) {
        length = piece_length(text, at, separator);
        if (length) {
            push_number(L, text.bytes + at, length);
            stack = bind_extend_stack(L, SELF, stack);
        }
    }
    lua_pushinteger(L, stack);
    return 1;
}
