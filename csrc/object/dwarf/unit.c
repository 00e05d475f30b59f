#include "object/dwarf/unit.h"

#include <dwarf.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>

#include "object/dwarf/value.h"

#define MAX_ABBREVIATION_CODE (1 << 20)
#define MAX_ATTRIBUTES 64
#define MAX_ENTRY_SIZE (1 << 20)
#define VARIES UINT8_MAX

struct abbreviation {
    uint32_t attributes; /* the offset of its list of attributes and forms, from the start of its table */
    uint16_t tag;
    bool has_children;
    uint8_t size;         /* of an entry's values, or VARIES */
    uint8_t before_block; /* or VARIES; else all that varies is a last value, an expression, after this many
                             bytes */
};

struct abbreviations {
    struct cursor bytes;
    VECTOR(struct abbreviation) by_code;
};

static struct elf_section *find(struct debug_sections *file, struct sections *sections, const char *name,
                                const char *suffix)
{
    char full[32];
    snprintf(full, sizeof full, ".debug_%s%s", name, suffix);
    struct elf_section *section = sections_find(sections, full);
    file->budget += section ? 8 * (int64_t)section->size : 0;
    return section;
}

bool debug_sections_init(struct debug_sections *file, struct sections *sections, const char *suffix)
{
    *file = (struct debug_sections){.budget = 4 << 20, .text_start = UINT64_MAX};
    file->info = find(file, sections, "info", suffix);
    file->abbrev = find(file, sections, "abbrev", suffix);
    file->str = find(file, sections, "str", suffix);
    file->line_str = find(file, sections, "line_str", suffix);
    file->str_offsets = find(file, sections, "str_offsets", suffix);
    file->addr = find(file, sections, "addr", suffix);
    file->ranges = find(file, sections, "ranges", suffix);
    file->rnglists = find(file, sections, "rnglists", suffix);
    file->line = find(file, sections, "line", suffix);
    for (size_t i = 0; sections && i < sections->list.count; i++) {
        const struct elf_section *section = &sections->list.items[i];
        if (section->flags & SHF_EXECINSTR && section->address < file->text_start)
            file->text_start = section->address;
    }
    return file->info && file->abbrev;
}

void debug_sections_free(struct debug_sections *file)
{
    size_t at = 0;
    for (struct table_slot *slot; (slot = table_next(&file->units, &at));)
        free(table_pointer(slot->value));
    at = 0;
    for (struct table_slot *slot; (slot = table_next(&file->abbreviations, &at));) {
        struct abbreviations *table = table_pointer(slot->value);
        free(table->by_code.items);
        free(table);
    }
    table_clear(&file->units);
    table_clear(&file->abbreviations);
    free(file->unit_ends.items);
    *file = (struct debug_sections){0};
}

static bool read_abbreviation(const struct debug_unit *unit, struct abbreviations *table,
                              struct cursor *cursor, uint64_t code)
{
    struct abbreviation entry = {.tag = (uint16_t)cursor_uleb(cursor), .before_block = VARIES};
    entry.has_children = cursor_unsigned(cursor, 1);
    entry.attributes = (uint32_t)(cursor->at - table->bytes.at);
    int size = 0;
    for (int count = 0;; count++) {
        uint64_t attribute = cursor_uleb(cursor), form = cursor_uleb(cursor);
        if (!attribute && !form)
            break;
        if (form == DW_FORM_implicit_const)
            cursor_sleb(cursor);
        if (count == MAX_ATTRIBUTES)
            return false;
        entry.before_block = form == DW_FORM_exprloc && size < VARIES ? (uint8_t)size : VARIES;
        int length = debug_form_size(unit, form);
        size += length < 0 ? VARIES : length;
    }
    entry.size = size < VARIES ? (uint8_t)size : VARIES;
    if (cursor->failed || code > MAX_ABBREVIATION_CODE)
        return false;
    while (table->by_code.count <= code)
        if (!vector_push(&table->by_code, (struct abbreviation){0}))
            return false;
    table->by_code.items[code] = entry;
    return true;
}

static struct abbreviations *abbreviations_at(struct debug_unit *unit, uint64_t offset)
{
    struct debug_sections *file = unit->file;
    /* Sizes depend on the unit's header, so units share a table only if they agree on them. */
    uint64_t key =
        offset << 16 | (uint64_t)(unit->version == 2) << 8 | unit->offset_size << 4 | unit->address_size;
    struct abbreviations *table = table_pointer(table_get(&file->abbreviations, key));
    if (table)
        return table;
    table = calloc(1, sizeof *table);
    if (!table || !table_put(&file->abbreviations, key, (uintptr_t)table)) {
        free(table);
        return NULL;
    }
    /* A table does not say how long it is, so take more until its end is in sight. */
    for (uint64_t size = 4096; size <= 16 << 20; size *= 4) {
        struct cursor cursor = table->bytes = section_bytes(file->abbrev, offset, size);
        table->by_code.count = 0;
        for (uint64_t code; (code = cursor_uleb(&cursor)) && read_abbreviation(unit, table, &cursor, code);)
            continue;
        uint64_t used = (uint64_t)(cursor.at - table->bytes.at);
        if (!debug_sections_spend(file, used + table->by_code.count) || !cursor.failed || used < size)
            break;
    }
    file->resident += table->by_code.capacity * sizeof(struct abbreviation);
    return table;
}

static enum attribute slot_of(uint64_t attribute)
{
    switch (attribute) {
    case DW_AT_name:
        return AT_NAME;
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
        return AT_LINKAGE_NAME;
    case DW_AT_low_pc:
        return AT_LOW_PC;
    case DW_AT_high_pc:
        return AT_HIGH_PC;
    case DW_AT_ranges:
        return AT_RANGES;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
        return AT_ORIGIN;
    case DW_AT_decl_line:
        return AT_DECL_LINE;
    case DW_AT_call_file:
        return AT_CALL_FILE;
    case DW_AT_call_line:
        return AT_CALL_LINE;
    case DW_AT_stmt_list:
        return AT_STMT_LIST;
    case DW_AT_comp_dir:
        return AT_COMP_DIR;
    case DW_AT_dwo_name:
    case DW_AT_GNU_dwo_name:
        return AT_DWO_NAME;
    case DW_AT_GNU_dwo_id:
        return AT_DWO_ID;
    case DW_AT_addr_base:
    case DW_AT_GNU_addr_base:
        return AT_ADDR_BASE;
    case DW_AT_str_offsets_base:
        return AT_STR_OFFSETS_BASE;
    case DW_AT_rnglists_base:
        return AT_RNGLISTS_BASE;
    case DW_AT_GNU_ranges_base:
        return AT_RANGES_BASE;
    default:
        return AT_OTHER;
    }
}

static bool is_wanted(uint32_t tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine || tag == DW_TAG_compile_unit ||
           tag == DW_TAG_partial_unit || tag == DW_TAG_skeleton_unit;
}

bool debug_entry_next(struct debug_unit *unit, struct cursor *cursor, struct debug_entry *entry)
{
    const struct abbreviations *table = unit->abbreviations;
    uint64_t code = cursor_uleb(cursor);
    entry->tag = entry->present = 0;
    entry->has_children = false;
    if (!code)
        return !cursor->failed;
    if (code >= table->by_code.count || !table->by_code.items[code].tag)
        return false;
    struct abbreviation abbreviation = table->by_code.items[code];
    entry->tag = abbreviation.tag;
    entry->has_children = abbreviation.has_children;
    bool keep = is_wanted(entry->tag);
    if (!keep && abbreviation.size != VARIES)
        return !cursor_take(cursor, abbreviation.size).failed;
    if (!keep && abbreviation.before_block != VARIES) {
        cursor_take(cursor, abbreviation.before_block);
        return !cursor_take(cursor, cursor_uleb(cursor)).failed;
    }
    struct cursor list = {table->bytes.at + abbreviation.attributes, table->bytes.end, false};
    for (;;) {
        uint64_t attribute = cursor_uleb(&list), form = cursor_uleb(&list);
        if (!attribute && !form)
            return !cursor->failed;
        enum attribute slot = keep ? slot_of(attribute) : AT_OTHER;
        if (form == DW_FORM_implicit_const)
            entry->values[slot] = (struct debug_value){(uint64_t)cursor_sleb(&list), DW_FORM_sdata};
        else
            entry->values[slot] = debug_value_read(unit, cursor, form);
        entry->present |= 1U << slot;
    }
}

bool debug_entry_at(struct debug_unit *unit, uint64_t offset, struct debug_entry *entry)
{
    if (offset < unit->first_entry || offset >= unit->end)
        return false;
    for (uint64_t size = 256; size <= MAX_ENTRY_SIZE; size *= 64) {
        struct cursor cursor = section_bytes(unit->file->info, offset, size);
        if (debug_entry_next(unit, &cursor, entry))
            return true;
    }
    return false;
}

uint8_t debug_skip_length(struct cursor *cursor)
{
    if (cursor_unsigned(cursor, 4) != UINT32_MAX)
        return 4;
    cursor_take(cursor, 8);
    return 8;
}

uint64_t debug_table_end(struct elf_section *section, uint64_t offset)
{
    uint32_t narrow;
    if (!section_copy(section, offset, &narrow, sizeof narrow))
        return 0;
    uint64_t length = narrow, start = offset + sizeof narrow;
    if (narrow == UINT32_MAX) {
        if (!section_copy(section, start, &length, sizeof length))
            return 0;
        start += sizeof length;
    }
    return length && length <= MAX_TABLE_SIZE && length <= section->size - start ? start + length : 0;
}

static bool read_header(struct debug_unit *unit, uint64_t abbrev_base)
{
    struct cursor cursor = section_bytes(unit->file->info, unit->offset, 64);
    const uint8_t *start = cursor.at;
    unit->end = debug_table_end(unit->file->info, unit->offset);
    unit->offset_size = debug_skip_length(&cursor);
    uint64_t version = cursor_unsigned(&cursor, 2), type = DW_UT_compile;
    unit->version = (uint8_t)version;
    if (version >= 5) {
        type = cursor_unsigned(&cursor, 1);
        unit->address_size = (uint8_t)cursor_unsigned(&cursor, 1);
    }
    uint64_t abbreviations = cursor_unsigned(&cursor, unit->offset_size);
    if (version < 5)
        unit->address_size = (uint8_t)cursor_unsigned(&cursor, 1);
    if (type == DW_UT_skeleton || type == DW_UT_split_compile)
        unit->split_id = cursor_unsigned(&cursor, 8);
    unit->first_entry = unit->offset + (uint64_t)(cursor.at - start);
    if (cursor.failed || !unit->end || version < 2 || version > 5 || type == DW_UT_type ||
        type == DW_UT_split_type || (unit->address_size != 4 && unit->address_size != 8) ||
        !debug_sections_spend(unit->file, 64))
        return false;
    unit->abbreviations = abbreviations_at(unit, abbrev_base + abbreviations);
    return unit->abbreviations;
}

static struct debug_unit *open_unit(struct debug_sections *file, uint64_t offset, uint64_t abbrev_base)
{
    struct debug_unit *unit = table_pointer(table_get(&file->units, offset));
    if (unit)
        return unit;
    unit = malloc(sizeof *unit);
    if (!unit)
        return NULL;
    *unit = (struct debug_unit){.file = file, .offset = offset};
    struct debug_entry root;
    if (!read_header(unit, abbrev_base) || !debug_entry_at(unit, unit->first_entry, &root) ||
        !table_put(&file->units, offset, (uintptr_t)unit)) {
        free(unit);
        return NULL;
    }
    file->resident += sizeof *unit;
    unit->addr_base = debug_entry_number(&root, AT_ADDR_BASE);
    unit->str_offsets_base = debug_entry_number(&root, AT_STR_OFFSETS_BASE);
    unit->rnglists_base = debug_entry_number(&root, AT_RNGLISTS_BASE);
    unit->ranges_base = debug_entry_number(&root, AT_RANGES_BASE);
    if (debug_entry_has(&root, AT_DWO_ID))
        unit->split_id = root.values[AT_DWO_ID].number;
    if (debug_entry_has(&root, AT_LOW_PC))
        unit->base_address = debug_value_address(unit, root.values[AT_LOW_PC]);
    return unit;
}

struct debug_unit *debug_unit_at(struct debug_sections *file, uint64_t offset)
{
    return open_unit(file, offset, 0);
}

struct debug_unit *debug_unit_split(struct debug_sections *file, struct debug_unit *skeleton,
                                    const struct debug_contribution *parts)
{
    struct debug_unit *unit = open_unit(file, parts->info, parts->abbrev);
    if (!unit || unit->split_id != skeleton->split_id)
        return NULL;
    /* A split unit has no base attributes: its lists start right after their headers. */
    uint64_t length = unit->offset_size == 8 ? 12 : 4;
    unit->skeleton = skeleton;
    unit->base_address = skeleton->base_address;
    unit->str_offsets_base = parts->str_offsets + (unit->version >= 5 ? length + 4 : 0);
    unit->rnglists_base = parts->rnglists + length + 8;
    return unit;
}

static struct debug_unit *unit_holding(struct debug_sections *file, uint64_t offset)
{
    uint64_t end = file->unit_ends.count ? file->unit_ends.items[file->unit_ends.count - 1] : 0;
    while (end <= offset)
        if (!(end = debug_table_end(file->info, end)) || !vector_push(&file->unit_ends, end))
            return NULL;
    size_t low = 0, high = file->unit_ends.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (file->unit_ends.items[middle] <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return debug_unit_at(file, low ? file->unit_ends.items[low - 1] : 0);
}

bool debug_entry_follow(struct debug_unit **unit, struct debug_entry *entry)
{
    if (!debug_entry_has(entry, AT_ORIGIN))
        return false;
    struct debug_value origin = entry->values[AT_ORIGIN];
    struct debug_sections *file = (*unit)->file;
    switch (origin.form) {
    case DW_FORM_ref_addr:
        *unit = unit_holding(file, origin.number);
        break;
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
        *unit = file->shared ? unit_holding(file->shared, origin.number) : NULL;
        break;
    case DW_FORM_ref_sig8:
        return false;
    default:
        origin.number += (*unit)->offset;
    }
    return *unit && debug_entry_at(*unit, origin.number, entry);
}
