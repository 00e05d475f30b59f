/* Events as prof.events describes them. */
#pragma once

#include <linux/perf_event.h>

#include "bind/bind.h"
#include "perf/encodings.h"

/* Zeroes `attr`, then sets its size and the fields that choose the event from the table at `index`. */
void bind_check_event(lua_State *L, int index, struct perf_event_attr *attr);
/* The same table's instances. */
void bind_check_encodings(lua_State *L, int index, struct encodings *encodings);
