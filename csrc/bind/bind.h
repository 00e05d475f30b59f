/* What the bindings share. Each bind_open_... adds its functions to the module table on top of the stack. */
#pragma once

#include <lauxlib.h>
#include <lua.h>

#include "base/error.h"

/* Returns nil, message, errno. */
int bind_fail(lua_State *L, const struct error *error);
/* Registers a handle type. `close` serves close, __close and __gc, so it must bear being called twice. */
void bind_class(lua_State *L, const char *name, const luaL_Reg *methods, lua_CFunction close);
/*
 * The same, for a handle whose memory is read while Lua allocates. An allocation can run a finalizer, so a
 * close from one is left to the handle's own, which cannot come while it is in use.
 */
void bind_lending_class(lua_State *L, const char *name, const luaL_Reg *methods, lua_CFunction close);
/* Pushes a zeroed handle, which is to mean "closed": acquire the resource afterwards. */
void *bind_new(lua_State *L, const char *name, size_t size, int user_values);
/* Set a field of the table on top of the stack. A NULL string sets nothing. */
void bind_set_integer(lua_State *L, const char *key, lua_Integer value);
void bind_set_string(lua_State *L, const char *key, const char *value);
void bind_set_boolean(lua_State *L, const char *key, int value);
/* Reads a field of the table at `index`. */
lua_Integer bind_get_integer(lua_State *L, int index, const char *key, lua_Integer absent);
int bind_get_boolean(lua_State *L, int index, const char *key);

void bind_open_system(lua_State *L);
void bind_open_child(lua_State *L);
void bind_open_session(lua_State *L);
void bind_open_files(lua_State *L);
void bind_open_text(lua_State *L);
void bind_open_stacks(lua_State *L);
void bind_open_content(lua_State *L);
void bind_open_http(lua_State *L);
void bind_open_known_work(lua_State *L);
void bind_open_counters(lua_State *L);
void bind_open_events(lua_State *L);
void bind_open_usage(lua_State *L);
struct rusage;
void bind_push_usage(lua_State *L, const struct rusage *usage);
void bind_open_callgrind(lua_State *L);
void bind_open_symbolizer(lua_State *L);
void bind_open_playback(lua_State *L);
