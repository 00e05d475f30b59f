#pragma once

#include "bind/bind.h"
#include "sampler/ledger.h"

/* Pushes a closed handle, and returns the place for the reference that it is to own. */
struct ledger **bind_new_ledger(lua_State *L);
void bind_open_ledger(lua_State *L);
const char *bind_status_name(enum walk_status status);
