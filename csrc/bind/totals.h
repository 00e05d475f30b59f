#pragma once

#include "bind/bind.h"
#include "sampler/totals.h"

/* Pushes a closed handle, and returns the place for the reference that it is to own. */
struct totals **bind_new_totals(lua_State *L);
void bind_open_totals(lua_State *L);
const char *bind_status_name(enum walk_status status);
