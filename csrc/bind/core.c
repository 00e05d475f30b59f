/* The private module behind `require "prof"`. */
#include "bind/data/values.h"

__attribute__((visibility("default"))) int luaopen_prof_core(lua_State *L);

int luaopen_prof_core(lua_State *L)
{
    luaL_checkversion(L);
    lua_newtable(L);
    bind_open_system(L);
    bind_open_child(L);
    bind_open_session(L);
    bind_open_files(L);
    bind_open_text(L);
    bind_open_stacks(L);
    bind_open_content(L);
    bind_open_http(L);
    bind_open_counters(L);
    bind_open_symbolizer(L);
    bind_open_memory(L);
    bind_open_event_ring(L);
    bind_open_ledger(L);
    bind_open_map_ring(L);
    bind_open_system_calls(L);
    bind_open_playback(L);
    bind_open_known_work(L);
    return 1;
}
