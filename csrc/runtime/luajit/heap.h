#pragma once

#include "runtime/lua_heap/census.h"

extern const struct dialect luajit_dialect;
extern const struct heap_reading luajit_heaps;
