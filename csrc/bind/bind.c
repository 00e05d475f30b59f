#include "bind/bind.h"

#include <string.h>

int bind_fail(lua_State *L, const struct error *error)
{
    luaL_pushfail(L);
    lua_pushstring(L, error->message);
    lua_pushinteger(L, error->code);
    return 3;
}

void bind_class(lua_State *L, const char *name, const luaL_Reg *methods, lua_CFunction close)
{
    luaL_newmetatable(L, name);
    luaL_setfuncs(L, (const luaL_Reg[]){{"__gc", close}, {"__close", close}, {NULL, NULL}}, 0);
    lua_newtable(L);
    luaL_setfuncs(L, methods, 0);
    lua_pushcfunction(L, close);
    lua_setfield(L, -2, "close");
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
}

static int close_unless_finalizing(lua_State *L)
{
    return lua_gc(L, LUA_GCISRUNNING) < 0 ? 0 : lua_tocfunction(L, lua_upvalueindex(1))(L);
}

void bind_lending_class(lua_State *L, const char *name, const luaL_Reg *methods, lua_CFunction close)
{
    bind_class(L, name, methods, close);
    luaL_getmetatable(L, name);
    lua_getfield(L, -1, "__index");
    lua_pushcfunction(L, close);
    lua_pushcclosure(L, close_unless_finalizing, 1);
    lua_pushvalue(L, -1);
    lua_setfield(L, -4, "__close");
    lua_setfield(L, -2, "close");
    lua_pop(L, 2);
}

void *bind_new(lua_State *L, const char *name, size_t size, int user_values)
{
    void *handle = lua_newuserdatauv(L, size, user_values);
    memset(handle, 0, size);
    luaL_setmetatable(L, name);
    return handle;
}

void bind_set_integer(lua_State *L, const char *key, lua_Integer value)
{
    lua_pushinteger(L, value);
    lua_setfield(L, -2, key);
}

void bind_set_string(lua_State *L, const char *key, const char *value)
{
    lua_pushstring(L, value);
    lua_setfield(L, -2, key);
}

void bind_set_boolean(lua_State *L, const char *key, int value)
{
    lua_pushboolean(L, value);
    lua_setfield(L, -2, key);
}

lua_Integer bind_get_integer(lua_State *L, int index, const char *key, lua_Integer absent)
{
    int is_integer = 1;
    lua_Integer value = lua_getfield(L, index, key) == LUA_TNIL ? absent : lua_tointegerx(L, -1, &is_integer);
    if (!is_integer)
        luaL_error(L, "'%s' must be an integer", key);
    lua_pop(L, 1);
    return value;
}

int bind_get_boolean(lua_State *L, int index, const char *key)
{
    lua_getfield(L, index, key);
    int value = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return value;
}
