/*
 * Tables compared by what they hold, for interning frames and label sets. A table inside one, such as a
 * frame's mapping, counts by its content too; anything deeper, and a metatable, by its identity. 1 is
 * not 1.0.
 */
#include <stdbool.h>

#include "base/hash.h"
#include "bind/bind.h"

#define LEVELS 2

/* All of a value but a string. */
static uint64_t bits_of(lua_State *L, int index, int type)
{
    if (type == LUA_TBOOLEAN)
        return (uint64_t)lua_toboolean(L, index);
    if (type != LUA_TNUMBER)
        return (uintptr_t)lua_topointer(L, index);
    if (lua_isinteger(L, index))
        return (uint64_t)lua_tointeger(L, index);
    lua_Number number = lua_tonumber(L, index);
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static uint64_t metatable_of(lua_State *L, int index)
{
    if (!lua_getmetatable(L, index))
        return 0;
    uint64_t identity = (uintptr_t)lua_topointer(L, -1);
    lua_pop(L, 1);
    return identity;
}

static uint64_t hash_value(lua_State *L, int index, int levels)
{
    int type = lua_type(L, index);
    if (type == LUA_TSTRING) {
        size_t size;
        const char *text = lua_tolstring(L, index, &size);
        return hash_bytes(0, text, size);
    }
    if (type != LUA_TTABLE || !levels)
        return hash_mix((uint64_t)type << 56, bits_of(L, index, type));
    /* A sum, since fields come in any order. */
    uint64_t sum = metatable_of(L, index);
    int value = lua_gettop(L) + 2;
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
        sum += hash_mix(hash_value(L, value - 1, 0) * 3, hash_value(L, value, levels - 1));
    return sum;
}

static bool are_same(lua_State *L, int a, int b, int levels)
{
    int type = lua_type(L, a), top = lua_gettop(L);
    if (type != lua_type(L, b))
        return false;
    if (type == LUA_TNUMBER)
        return lua_isinteger(L, a) == lua_isinteger(L, b) && bits_of(L, a, type) == bits_of(L, b, type);
    if (lua_rawequal(L, a, b))
        return true;
    if (type != LUA_TTABLE || !levels || metatable_of(L, a) != metatable_of(L, b))
        return false;
    size_t unmatched = 0;
    for (lua_pushnil(L); lua_next(L, a); lua_pop(L, 2), unmatched++) {
        lua_pushvalue(L, top + 1);
        lua_rawget(L, b);
        if (!are_same(L, top + 2, top + 3, levels - 1)) {
            lua_settop(L, top);
            return false;
        }
    }
    for (lua_pushnil(L); lua_next(L, b); lua_pop(L, 1))
        unmatched--;
    return unmatched == 0;
}

/* content_hash(value) -> an integer that is the same for values of the same content */
static int content_hash(lua_State *L)
{
    lua_settop(L, 1);
    lua_pushinteger(L, (lua_Integer)hash_value(L, 1, LEVELS));
    return 1;
}

static int same_content(lua_State *L)
{
    lua_settop(L, 2);
    lua_pushboolean(L, are_same(L, 1, 2, LEVELS));
    return 1;
}

void bind_open_content(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"content_hash", content_hash}, {"same_content", same_content}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
