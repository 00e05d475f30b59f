/* A debug file as it is read: its sections, their units, and the entries of those. */
#pragma once

#include "base/table.h"
#include "object/elf/sections.h"

/* Of what is read in one piece: a unit, its line table, its list of ranges. */
#define MAX_TABLE_SIZE (512 << 20)

struct debug_sections {
    struct elf_section *info, *abbrev, *str, *line_str, *str_offsets, *addr, *ranges, *rnglists, *line;
    struct debug_sections *shared;     /* the file into which dwz moved what several have in common */
    struct table units, abbreviations; /* by offset */
    VECTOR(uint64_t) unit_ends;        /* of the first units, as far as they have been walked */
    uint64_t text_start;               /* a range that starts lower is code that the linker dropped */
    int64_t budget;                    /* of bytes to parse: damaged units can all point at the same ones */
    uint64_t resident;
};

struct debug_unit {
    struct debug_sections *file;
    struct debug_unit *skeleton; /* of a split unit */
    struct abbreviations *abbreviations;
    uint64_t offset, first_entry, end;
    uint8_t version, offset_size, address_size;
    uint64_t split_id, base_address, addr_base, str_offsets_base, rnglists_base, ranges_base;
};

/* The attributes that naming needs. */
enum attribute {
    AT_NAME,
    AT_LINKAGE_NAME,
    AT_LOW_PC,
    AT_HIGH_PC,
    AT_RANGES,
    AT_ORIGIN, /* abstract origin or specification */
    AT_DECL_LINE,
    AT_CALL_FILE,
    AT_CALL_LINE,
    AT_STMT_LIST,
    AT_COMP_DIR,
    AT_DWO_NAME,
    AT_DWO_ID,
    AT_ADDR_BASE,
    AT_STR_OFFSETS_BASE,
    AT_RNGLISTS_BASE,
    AT_RANGES_BASE,
    AT_OTHER,
};

struct debug_value {
    uint64_t number; /* for a string in place, its address in memory */
    uint32_t form;
};

struct debug_entry {
    uint32_t tag; /* 0 ends a list of children */
    bool has_children;
    uint32_t present; /* a bit for each attribute */
    struct debug_value values[AT_OTHER + 1];
};

static inline bool debug_entry_has(const struct debug_entry *entry, enum attribute attribute)
{
    return entry->present >> attribute & 1;
}

/* 0 if the attribute is absent. */
static inline uint64_t debug_entry_number(const struct debug_entry *entry, enum attribute attribute)
{
    return debug_entry_has(entry, attribute) ? entry->values[attribute].number : 0;
}

/* False once the file has cost far more to parse than any sound file of its size. */
static inline bool debug_sections_spend(struct debug_sections *file, uint64_t bytes)
{
    file->budget -= (int64_t)bytes;
    return file->budget > 0;
}
