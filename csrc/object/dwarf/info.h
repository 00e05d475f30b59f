/* Files, lines and inlined calls from DWARF. A unit is read when an address first falls in it. */
#pragma once

#include "object/elf/debug_file.h"
#include "object/source.h"

struct debug_info;

/*
 * NULL if `sections` has no DWARF. `code` is the file that it describes, beside which split units are looked
 * for. All three must outlive the result.
 */
struct debug_info *debug_info_open(struct sections *sections, struct object *code,
                                   struct debug_search *search);
void debug_info_close(struct debug_info *info);
/* The bytes that it holds, apart from those of `sections`. */
uint64_t debug_info_resident(const struct debug_info *info);
/* Sets *start only if it knows the function; assembly has lines but often no function. */
bool debug_info_find(struct debug_info *info, uint64_t address, struct source_frames *frames,
                     uint64_t *start);
