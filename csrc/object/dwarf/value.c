#include "object/dwarf/value.h"

#include <dwarf.h>

#define MAX_RANGE_ENTRY_SIZE 24

int debug_form_size(const struct debug_unit *unit, uint64_t form)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
    case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return unit->address_size;
    case DW_FORM_ref_addr:
        return unit->version == 2 ? unit->address_size : unit->offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return unit->offset_size;
    default:
        return -1;
    }
}

static uint64_t read_varying(struct cursor *cursor, uint64_t form)
{
    const uint8_t *start = cursor->at, *end;
    switch (form) {
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        return cursor_uleb(cursor);
    case DW_FORM_sdata:
        return (uint64_t)cursor_sleb(cursor);
    case DW_FORM_string:
        end = memchr(start, 0, (size_t)(cursor->end - start));
        cursor_take(cursor, end ? (uint64_t)(end - start) + 1 : UINT64_MAX);
        return end ? (uintptr_t)start : 0;
    case DW_FORM_block:
    case DW_FORM_exprloc:
        cursor_take(cursor, cursor_uleb(cursor));
        return 0;
    case DW_FORM_block1:
    case DW_FORM_block2:
    case DW_FORM_block4:
        cursor_take(cursor, cursor_unsigned(cursor, form == DW_FORM_block1   ? 1
                                                    : form == DW_FORM_block2 ? 2
                                                                             : 4));
        return 0;
    default:
        cursor_take(cursor, UINT64_MAX);
        return 0;
    }
}

struct debug_value debug_value_read(const struct debug_unit *unit, struct cursor *cursor, uint64_t form)
{
    if (form == DW_FORM_indirect)
        form = cursor_uleb(cursor);
    struct debug_value value = {.form = (uint32_t)form};
    int size = debug_form_size(unit, form);
    if (size < 0) {
        value.number = read_varying(cursor, form);
    } else if (size > 8) {
        cursor_take(cursor, (uint64_t)size);
    } else if (size < 8 && cursor->end - cursor->at >= 8) {
        /* The common case, as one load rather than a call of memcpy. */
        memcpy(&value.number, cursor->at, 8);
        value.number &= (1ULL << 8 * size) - 1;
        cursor->at += size;
    } else {
        value.number = cursor_unsigned(cursor, (size_t)size);
    }
    return value;
}

static uint64_t element(struct elf_section *section, uint64_t base, uint64_t index, size_t size,
                        uint64_t absent)
{
    struct cursor bytes = section_bytes(section, base + index * size, size);
    uint64_t value = cursor_unsigned(&bytes, size);
    return bytes.failed ? absent : value;
}

const char *debug_value_string(const struct debug_unit *unit, struct debug_value value)
{
    const struct debug_sections *file = unit->file;
    switch (value.form) {
    case DW_FORM_string:
        return table_pointer(value.number);
    case DW_FORM_strp:
        return section_string(file->str, value.number);
    case DW_FORM_line_strp:
        return section_string(file->line_str, value.number);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return file->shared ? section_string(file->shared->str, value.number) : NULL;
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        return section_string(file->str, element(file->str_offsets, unit->str_offsets_base, value.number,
                                                 unit->offset_size, UINT64_MAX));
    default:
        return NULL;
    }
}

const char *debug_entry_string(const struct debug_unit *unit, const struct debug_entry *entry,
                               enum attribute attribute)
{
    return debug_entry_has(entry, attribute) ? debug_value_string(unit, entry->values[attribute]) : NULL;
}

/* Whatever needs relocating stays in the linked file, with the skeleton. */
static const struct debug_unit *linked(const struct debug_unit *unit)
{
    return unit->skeleton ? unit->skeleton : unit;
}

static uint64_t indexed_address(const struct debug_unit *unit, uint64_t index)
{
    return element(linked(unit)->file->addr, linked(unit)->addr_base, index, unit->address_size, 0);
}

static bool is_indexed_address(uint32_t form)
{
    return form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index ||
           (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4);
}

uint64_t debug_value_address(const struct debug_unit *unit, struct debug_value value)
{
    return is_indexed_address(value.form) ? indexed_address(unit, value.number) : value.number;
}

bool debug_range_add(const struct debug_sections *file, indexed_ranges *ranges, uint64_t start, uint64_t end,
                     uint32_t value)
{
    return start >= file->text_start && start < end && ranges_add(ranges, start, end - start, value);
}

/* Offsets from a base that the linker has zeroed, or set to -1, could land in live code. */
static bool is_live_base(const struct debug_unit *unit, uint64_t base)
{
    return base >= linked(unit)->file->text_start && base < UINT64_MAX - 1;
}

static void add_old_list(const struct debug_unit *unit, uint64_t offset, indexed_ranges *ranges,
                         uint32_t value)
{
    struct debug_sections *file = linked(unit)->file;
    size_t size = unit->address_size;
    uint64_t base = unit->base_address;
    bool is_live = true;
    offset += unit->skeleton ? unit->skeleton->ranges_base : 0;
    for (; debug_sections_spend(file, 2 * size); offset += 2 * size) {
        uint64_t start = element(file->ranges, offset, 0, size, 0),
                 end = element(file->ranges, offset, 1, size, 0);
        if (!start && !end)
            return;
        if (start == (size == 4 ? UINT32_MAX : UINT64_MAX)) {
            base = end;
            is_live = is_live_base(unit, base);
        } else if (is_live) {
            debug_range_add(file, ranges, base + start, base + end, value);
        }
    }
}

static uint64_t list_address(const struct debug_unit *unit, struct cursor *cursor, bool is_indexed)
{
    return is_indexed ? indexed_address(unit, cursor_uleb(cursor))
                      : cursor_unsigned(cursor, unit->address_size);
}

static void add_list(const struct debug_unit *unit, uint64_t offset, indexed_ranges *ranges, uint32_t value)
{
    uint64_t base = unit->base_address;
    bool is_live = true;
    while (debug_sections_spend(unit->file, 4)) {
        struct cursor cursor = section_bytes(unit->file->rnglists, offset, MAX_RANGE_ENTRY_SIZE);
        const uint8_t *first = cursor.at;
        uint64_t kind = cursor_unsigned(&cursor, 1), start = 0, end = 0;
        switch (kind) {
        case DW_RLE_base_addressx:
        case DW_RLE_base_address:
            base = list_address(unit, &cursor, kind == DW_RLE_base_addressx);
            is_live = is_live_base(unit, base);
            break;
        case DW_RLE_startx_endx:
        case DW_RLE_start_end:
            start = list_address(unit, &cursor, kind == DW_RLE_startx_endx);
            end = list_address(unit, &cursor, kind == DW_RLE_startx_endx);
            break;
        case DW_RLE_startx_length:
        case DW_RLE_start_length:
            start = list_address(unit, &cursor, kind == DW_RLE_startx_length);
            end = start + cursor_uleb(&cursor);
            break;
        case DW_RLE_offset_pair:
            start = base + cursor_uleb(&cursor);
            end = base + cursor_uleb(&cursor);
            end = is_live ? end : start;
            break;
        default:
            return;
        }
        if (cursor.failed)
            return;
        debug_range_add(linked(unit)->file, ranges, start, end, value);
        offset += (uint64_t)(cursor.at - first);
    }
}

void debug_entry_ranges(const struct debug_unit *unit, const struct debug_entry *entry,
                        indexed_ranges *ranges, uint32_t value)
{
    if (debug_entry_has(entry, AT_RANGES)) {
        struct debug_value list = entry->values[AT_RANGES];
        uint64_t base = unit->rnglists_base;
        if (list.form == DW_FORM_rnglistx)
            list.number = base + element(unit->file->rnglists, base, list.number, unit->offset_size, ~base);
        (unit->version >= 5 ? add_list : add_old_list)(unit, list.number, ranges, value);
    } else if (debug_entry_has(entry, AT_LOW_PC) && debug_entry_has(entry, AT_HIGH_PC)) {
        struct debug_value high = entry->values[AT_HIGH_PC];
        uint64_t start = debug_value_address(unit, entry->values[AT_LOW_PC]);
        bool is_length = high.form != DW_FORM_addr && !is_indexed_address(high.form);
        debug_range_add(linked(unit)->file, ranges, start,
                        is_length ? start + high.number : debug_value_address(unit, high), value);
    }
}
