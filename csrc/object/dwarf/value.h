/* DWARF's forms: how values are stored, and the strings, addresses and ranges that they stand for. */
#pragma once

#include "base/ranges.h"
#include "object/dwarf/entry.h"

/* The bytes that a value of this form takes, or -1 if that varies. */
int debug_form_size(const struct debug_unit *unit, uint64_t form);
/* An unknown form fails the cursor. */
struct debug_value debug_value_read(const struct debug_unit *unit, struct cursor *cursor, uint64_t form);
/* NULL if it is no string, or is damaged. */
const char *debug_value_string(const struct debug_unit *unit, struct debug_value value);
uint64_t debug_value_address(const struct debug_unit *unit, struct debug_value value);

const char *debug_entry_string(const struct debug_unit *unit, const struct debug_entry *entry,
                               enum attribute attribute);
/* Adds the entry's address ranges, each with `value`. */
void debug_entry_ranges(const struct debug_unit *unit, const struct debug_entry *entry,
                        indexed_ranges *ranges, uint32_t value);
/* Adds one range, unless it is empty or the linker dropped its code. */
bool debug_range_add(const struct debug_sections *file, indexed_ranges *ranges, uint64_t start, uint64_t end,
                     uint32_t value);
