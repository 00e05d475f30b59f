/* Code that has no symbol but can be told by where it jumps, on x86-64 and arm64. */
#pragma once

#include "object/elf/symbols.h"

/* A zeroed one is empty, and is filled at the first address in a PLT. */
struct plt_slots {
    indexed_ranges ranges; /* the GOT slots; each value is a position in `targets` */
    VECTOR(struct plt_target) targets;
    bool is_loaded;
};

/*
 * If the address is in a PLT, sets *start to that of its stub and returns the function that the stub calls,
 * or else the section's name.
 */
const char *stubs_plt_target(struct plt_slots *slots, struct sections *code, struct symbols *symbols,
                             uint64_t address, uint64_t *start);
/* The function whose address the loader puts in a slot of the GOT; NULL if there is none. */
const char *stubs_slot_target(struct plt_slots *slots, struct sections *code, struct symbols *symbols,
                              uint64_t slot);
void stubs_free(struct plt_slots *slots);
/* The function that is nothing but a jump to `start`, as most of the vDSO's exports are. */
bool stubs_find_jump_to(struct symbols *symbols, const struct object *code, uint64_t start,
                        struct symbol *symbol);
