#include "bind/event.h"

void bind_open_counters(lua_State *L)
{
    bind_open_events(L);
}
