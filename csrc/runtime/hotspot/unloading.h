/* Tells whether a VM can have freed a method between a sample and the reading of it. */
#pragma once

#include "runtime/hotspot/tables.h"

/* Zeroed, it is ready. */
struct hs_unloading {
    uint64_t counter; /* the address of one that moves before any class is freed */
    uint64_t count, calm_since;
};

/* A time since which no class has been unloaded. */
uint64_t hs_calm_since(struct hs_unloading *unloading, const struct hs_details *details, const struct vm *vm);
