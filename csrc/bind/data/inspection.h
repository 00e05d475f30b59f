#pragma once

#include "bind/bind.h"
#include "sampler/session.h"

/* session:inspect(pid, { threads, coroutines, paths }) -> what it has found */
int bind_inspect(lua_State *L, struct session *(*check_session)(lua_State *L));
void bind_open_inspection(lua_State *L);
