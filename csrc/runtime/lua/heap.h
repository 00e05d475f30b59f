#pragma once

#include "runtime/lua_heap/census.h"

extern const struct dialect puc_dialect;
extern const struct heap_reading puc_heaps;
