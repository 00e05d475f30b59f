/*
 * Units and entries of DWARF 2 to 5. libdw reads or inflates every debug section whole before its first
 * answer, or else maps the file, which a truncation turns into SIGBUS; this reads only the units asked about.
 */
#pragma once

#include "object/dwarf/entry.h"

/* Where a split unit's parts start in the sections of a .dwp package. All are 0 in a .dwo file. */
struct debug_contribution {
    uint64_t info, abbrev, str_offsets, rnglists;
};

/* `suffix` is "" or ".dwo". False if there are no units. */
bool debug_sections_init(struct debug_sections *file, struct sections *sections, const char *suffix);
void debug_sections_free(struct debug_sections *file);

/* The end of the unit, or of any other table with an initial length, that starts at `offset`; 0 if none. */
uint64_t debug_table_end(struct elf_section *section, uint64_t offset);
/* Steps over an initial length, and returns the size of the offsets that follow. */
uint8_t debug_skip_length(struct cursor *cursor);
/* The file owns the unit. NULL if it is damaged. */
struct debug_unit *debug_unit_at(struct debug_sections *file, uint64_t offset);
struct debug_unit *debug_unit_split(struct debug_sections *file, struct debug_unit *skeleton,
                                    const struct debug_contribution *parts);

/* Reads the entry at the cursor. Only functions, inlined calls and units get their attributes. */
bool debug_entry_next(struct debug_unit *unit, struct cursor *cursor, struct debug_entry *entry);
bool debug_entry_at(struct debug_unit *unit, uint64_t offset, struct debug_entry *entry);
/* Moves to the entry that this one refers to as its origin, which may be in another unit or file. */
bool debug_entry_follow(struct debug_unit **unit, struct debug_entry *entry);
