#include <sys/syscall.h>

#include "base/vector.h"
#include "bind/data/values.h"

static int list_system_calls(lua_State *L)
{
    static const struct {
        char name[30];
        short number;
    } all[] = {
#define SYSTEM_CALL(name) {#name, __NR_##name},
#include PROF_SYSTEM_CALLS
    };
    lua_createtable(L, 0, ARRAY_LENGTH(all));
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++)
        bind_set_integer(L, all[i].name, all[i].number);
    return 1;
}

void bind_open_system_calls(lua_State *L)
{
    lua_pushcfunction(L, list_system_calls);
    lua_setfield(L, -2, "system_calls");
}
