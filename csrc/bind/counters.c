#include "bind/bind.h"

void bind_open_counters(lua_State *L)
{
    (void)L;
}
