/* core.callgrind(request, reason): Valgrind's client requests. Absent where its headers were, at build time.
 */
#include "bind/bind.h"

#if __has_include(<valgrind/callgrind.h>)
#include <valgrind/callgrind.h>

static int request(lua_State *L)
{
    enum { START, STOP, TOGGLE, ZERO, DUMP };
    static const char *const names[] = {"start", "stop", "toggle", "zero", "dump", NULL};
    const char *reason = luaL_optstring(L, 2, "prof");
    switch (luaL_checkoption(L, 1, NULL, names)) {
    case START:
        CALLGRIND_START_INSTRUMENTATION;
        break;
    case STOP:
        CALLGRIND_STOP_INSTRUMENTATION;
        break;
    case TOGGLE:
        CALLGRIND_TOGGLE_COLLECT;
        break;
    case ZERO:
        CALLGRIND_ZERO_STATS;
        break;
    case DUMP:
        CALLGRIND_DUMP_STATS_AT(reason);
    }
    return 0;
}

void bind_open_callgrind(lua_State *L)
{
    lua_pushcfunction(L, request);
    lua_setfield(L, -2, "callgrind");
}

#else

void bind_open_callgrind(lua_State *L)
{
    (void)L;
}

#endif
