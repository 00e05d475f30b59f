#include "bind/bind.h"

void bind_open_symbolizer(lua_State *L)
{
    (void)L;
}
