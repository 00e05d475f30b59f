#include "object/dwarf/info.h"

#include <dwarf.h>
#include <stdlib.h>

#include "object/dwarf/scopes.h"
#include "object/dwarf/value.h"

/* A file that the main one refers to: dwz's shared file, a .dwo or a .dwp. */
struct side_file {
    struct sections *sections;
    struct debug_sections debug;
};

struct unit_tables {
    struct debug_lines lines;
    struct debug_scopes scopes;
};

struct listed_unit {
    uint64_t offset;
    struct unit_tables *tables; /* once it has been read */
};

struct debug_info {
    struct debug_sections main;
    struct side_file shared, package;
    struct object *code;
    struct debug_search *search;
    VECTOR(struct listed_unit) units;
    indexed_ranges ranges; /* each value is a position in `units` */
    bool walked_units, sought_package;
};

static bool side_file_open(struct side_file *side, struct sections *sections, const char *suffix)
{
    side->sections = sections;
    return debug_sections_init(&side->debug, sections, suffix);
}

static void side_file_close(struct side_file *side)
{
    debug_sections_free(&side->debug);
    sections_close(side->sections);
}

static void read_range_set(struct debug_info *info, struct cursor set)
{
    const uint8_t *start = set.at;
    size_t offset_size = debug_skip_length(&set);
    cursor_take(&set, 2);
    struct listed_unit unit = {cursor_unsigned(&set, offset_size), NULL};
    size_t size = cursor_unsigned(&set, 2); /* of an address; the next byte, of a segment, is 0 */
    if ((size != 4 && size != 8) || !vector_push(&info->units, unit))
        return;
    cursor_take(&set, (uint64_t)(start - set.at) % (2 * size));
    while (set.at < set.end) {
        uint64_t address = cursor_unsigned(&set, size);
        debug_range_add(&info->main, &info->ranges, address, address + cursor_unsigned(&set, size),
                        (uint32_t)info->units.count - 1);
    }
}

struct debug_info *debug_info_open(struct sections *sections, struct object *code,
                                   struct debug_search *search)
{
    struct debug_info *info = calloc(1, sizeof *info);
    if (!info || !debug_sections_init(&info->main, sections, "")) {
        free(info);
        return NULL;
    }
    info->code = code;
    info->search = search;
    /* The shared file may hold nothing but strings. */
    side_file_open(&info->shared, debug_file_find_shared(search, sections), "");
    info->main.shared = &info->shared.debug;
    struct elf_section *ranges = sections_find(sections, ".debug_aranges");
    for (uint64_t offset = 0, end; (end = debug_table_end(ranges, offset)); offset = end)
        read_range_set(info, section_bytes(ranges, offset, end - offset));
    ranges_sort(&info->ranges);
    return info;
}

void debug_info_close(struct debug_info *info)
{
    if (!info)
        return;
    for (size_t i = 0; i < info->units.count; i++) {
        struct unit_tables *tables = info->units.items[i].tables;
        if (tables) {
            debug_lines_free(&tables->lines);
            debug_scopes_free(&tables->scopes);
        }
        free(tables);
    }
    side_file_close(&info->shared);
    side_file_close(&info->package);
    debug_sections_free(&info->main);
    free(info->units.items);
    free(info->ranges.items);
    free(info);
}

static uint64_t side_file_resident(const struct side_file *side)
{
    return side->sections ? side->sections->resident + side->debug.resident : 0;
}

uint64_t debug_info_resident(const struct debug_info *info)
{
    if (!info)
        return 0;
    return info->main.resident + info->ranges.capacity * sizeof(struct indexed_range) +
           side_file_resident(&info->shared) + side_file_resident(&info->package);
}

/* clang writes no .debug_aranges, so the units that it leaves out give their ranges in their first entries.
 */
static void walk_units(struct debug_info *info)
{
    struct table listed = {0};
    for (size_t i = 0; i < info->units.count; i++)
        table_put(&listed, info->units.items[i].offset, 1);
    for (uint64_t offset = 0, end; (end = debug_table_end(info->main.info, offset)); offset = end) {
        struct debug_unit *unit = table_get(&listed, offset) ? NULL : debug_unit_at(&info->main, offset);
        struct debug_entry root;
        if (unit && debug_entry_at(unit, unit->first_entry, &root) &&
            vector_push(&info->units, (struct listed_unit){offset, NULL}))
            debug_entry_ranges(unit, &root, &info->ranges, (uint32_t)info->units.count - 1);
    }
    table_clear(&listed);
    ranges_sort(&info->ranges);
    info->walked_units = true;
}

static uint64_t index_word(struct elf_section *index, uint64_t offset, size_t size)
{
    struct cursor bytes = section_bytes(index, offset, size);
    return cursor_unsigned(&bytes, size);
}

/* .debug_cu_index: a header, a hash table of ids, their row numbers, the kind of each column, then the rows.
 */
static bool find_in_package(struct elf_section *index, uint64_t id, struct debug_contribution *parts)
{
    uint64_t columns = index_word(index, 4, 4), slots = index_word(index, 12, 4), row = 0;
    if (!index || slots > index->size / 12 || columns > 16)
        return false;
    for (uint64_t tries = 0, slot = id; tries < slots; tries++, slot += id >> 32 | 1) {
        slot &= slots - 1;
        row = index_word(index, 16 + 8 * slots + 4 * slot, 4);
        if (!row || index_word(index, 16 + 8 * slot, 8) == id)
            break;
    }
    for (uint64_t column = 0, kinds = 16 + 12 * slots; row && column < columns; column++) {
        uint64_t kind = index_word(index, kinds + 4 * column, 4);
        uint64_t offset = index_word(index, kinds + 4 * (row * columns + column), 4);
        parts->info = kind == DW_SECT_INFO ? offset : parts->info;
        parts->abbrev = kind == DW_SECT_ABBREV ? offset : parts->abbrev;
        parts->str_offsets = kind == DW_SECT_STR_OFFSETS ? offset : parts->str_offsets;
        parts->rnglists = kind == DW_SECT_RNGLISTS ? offset : parts->rnglists;
    }
    return row;
}

static bool load_from_package(struct debug_info *info, struct debug_unit *skeleton,
                              struct debug_scopes *scopes)
{
    if (!info->sought_package)
        side_file_open(&info->package, debug_file_find_package(info->search, info->code), ".dwo");
    info->sought_package = true;
    struct debug_contribution parts = {0};
    if (!find_in_package(sections_find(info->package.sections, ".debug_cu_index"), skeleton->split_id,
                         &parts))
        return false;
    struct debug_unit *unit = debug_unit_split(&info->package.debug, skeleton, &parts);
    if (unit)
        info->main.resident += debug_scopes_load(scopes, unit);
    return unit;
}

/* A program can have thousands of .dwo files, so none stays open. */
static bool load_from_dwo(struct debug_info *info, struct debug_unit *skeleton, const char *folder,
                          const char *name, struct debug_scopes *scopes)
{
    struct side_file dwo;
    struct debug_unit *unit = NULL;
    struct debug_contribution parts = {0};
    bool more = side_file_open(&dwo, debug_file_find_split(info->search, info->code, folder, name), ".dwo");
    while (more && !(unit = debug_unit_split(&dwo.debug, skeleton, &parts)))
        more = (parts.info = debug_table_end(dwo.debug.info, parts.info));
    if (unit) {
        info->main.resident += debug_scopes_load(scopes, unit);
        info->main.resident += debug_scopes_detach(scopes);
    }
    side_file_close(&dwo);
    return unit;
}

static struct unit_tables *tables_of(struct debug_info *info, struct listed_unit *listed)
{
    if (listed->tables)
        return listed->tables;
    struct unit_tables *tables = listed->tables = calloc(1, sizeof *tables);
    struct debug_unit *unit = tables ? debug_unit_at(&info->main, listed->offset) : NULL;
    struct debug_entry root;
    if (!unit || !debug_entry_at(unit, unit->first_entry, &root))
        return tables;
    info->main.resident += sizeof *tables + debug_lines_load(&tables->lines, unit, &root);
    const char *dwo_name = debug_entry_string(unit, &root, AT_DWO_NAME);
    if (!dwo_name || (!load_from_package(info, unit, &tables->scopes) &&
                      !load_from_dwo(info, unit, tables->lines.folder, dwo_name, &tables->scopes)))
        info->main.resident += debug_scopes_load(&tables->scopes, unit);
    return tables;
}

bool debug_info_find(struct debug_info *info, uint64_t address, struct source_frames *frames, uint64_t *start)
{
    const struct indexed_range *range = ranges_find(&info->ranges, address);
    if (!range && !info->walked_units) {
        walk_units(info);
        range = ranges_find(&info->ranges, address);
    }
    struct unit_tables *tables = range ? tables_of(info, &info->units.items[range->value]) : NULL;
    if (!tables)
        return false;
    frames->count = 1;
    frames->items[0] = (struct source_frame){0};
    bool has_function = debug_scopes_find(&tables->scopes, &tables->lines, address, frames, start);
    return debug_lines_find(&tables->lines, address, &frames->items[frames->count - 1]) || has_function;
}
