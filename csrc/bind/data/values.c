#include "bind/data/values.h"

void bind_check_plan(lua_State *L, int index, struct capture_plan *plan)
{
    size_t size;
    const char *steps = luaL_checklstring(L, index, &size);
    luaL_argcheck(L, size <= sizeof plan->steps && size % sizeof *plan->steps == 0, index, "not a plan");
    *plan = (struct capture_plan){.step_count = size / sizeof *plan->steps};
    memcpy(plan->steps, steps, size);
}

void bind_push_value(lua_State *L, const struct value *value)
{
    if (value->kind == VALUE_INTEGER)
        lua_pushinteger(L, *(const lua_Integer *)(value + 1));
    else if (value->kind == VALUE_TEXT)
        lua_pushlstring(L, (const char *)(value + 1), value->size);
    else if (value->kind == VALUE_OTHER)
        lua_pushliteral(L, "[other]");
    else
        lua_pushnil(L);
}

void bind_set_values(lua_State *L, int names, struct values values)
{
    int count = 0, owner = lua_gettop(L);
    struct values rest = values;
    for (const struct value *value; (value = values_next(&rest));)
        count += !(value->flags & VALUE_IS_HIDDEN);
    if (!count)
        return;
    lua_createtable(L, 0, count);
    for (const struct value *value; (value = values_next(&values)); lua_settop(L, owner + 1)) {
        if (value->flags & VALUE_IS_HIDDEN || lua_rawgeti(L, names, value->name) != LUA_TSTRING)
            continue;
        bind_push_value(L, value);
        if (value->name == NAME_ADDRESS || value->name == NAME_MAPPING) {
            lua_pushvalue(L, -2);
            lua_pushvalue(L, -2);
            lua_rawset(L, owner);
        }
        lua_rawset(L, owner + 1);
    }
    lua_setfield(L, owner, "values");
}
