/* The layouts are those of pcHeader, moduledata, _func and inlinedCall in Go's runtime package. */
#include "object/go/table.h"

#include <elf.h>
#include <stdlib.h>

#include "object/elf/sections.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1 /* adds the line at which each function starts */
#define WORD 8ULL
#define MAX_RANGES (1 << 18) /* of one function */
#define MAX_SCAN (256 << 20)

/* Words of the header and of moduledata, and bytes of a function's record. */
enum {
    HEADER_COUNT = 1,
    HEADER_TEXT = 3,
    HEADER_NAMES,
    HEADER_UNITS,
    HEADER_FILES,
    HEADER_VALUES,
    HEADER_INDEX
};
enum { MODULE_NAMES = 1, MODULE_TEXT = 22, MODULE_FUNCDATA_1_18 = 38, MODULE_FUNCDATA = 40 };
enum { RECORD_NAME = 4, RECORD_SP = 16, RECORD_FILE = 20, RECORD_LINE = 24, RECORD_VALUE_COUNT = 28 };
enum { RECORD_UNIT = 32, RECORD_START_LINE = 36 };
enum { VALUES_INLINE_INDEX = 2, FUNCDATA_INLINE_TREE = 3 };

struct go_table {
    struct sections *file;
    struct elf_section *home; /* the section that was last read */
    uint64_t header, count, quantum, text;
    uint64_t names, units, files, values, index;
    bool has_start_lines, sought_funcdata;
    uint64_t funcdata;
};

static struct elf_section *section_of(struct go_table *table, uint64_t address)
{
    if (table->home && address - table->home->address < table->home->size)
        return table->home;
    for (size_t i = 0; i < table->file->list.count; i++) {
        struct elf_section *section = sections_at(table->file, i);
        if (section && section->flags & SHF_ALLOC && address - section->address < section->size)
            return table->home = section;
    }
    return NULL;
}

static struct cursor bytes_at(struct go_table *table, uint64_t address, uint64_t size)
{
    struct elf_section *section = section_of(table, address);
    return section_bytes(section, section ? address - section->address : 0, size);
}

static uint64_t number_at(struct go_table *table, uint64_t address, size_t size)
{
    struct cursor bytes = bytes_at(table, address, size);
    return cursor_unsigned(&bytes, size);
}

static const char *string_at(struct go_table *table, uint64_t address)
{
    struct elf_section *section = section_of(table, address);
    return section ? section_string(section, address - section->address) : NULL;
}

/* The offset of the next word from `from` that has `wanted` under `mask`; the section's size if none has. */
static uint64_t scan(struct elf_section *section, uint64_t from, uint64_t wanted, uint64_t mask)
{
    uint64_t words[2048];
    for (; from + WORD <= section->size && from < MAX_SCAN; from += sizeof words) {
        size_t count = (section->size - from < sizeof words ? section->size - from : sizeof words) / WORD;
        if (!section_copy(section, from, words, count * WORD))
            break;
        for (size_t i = 0; i < count; i++)
            if ((words[i] & mask) == wanted)
                return from + i * WORD;
    }
    return section->size;
}

/* Finds the relocation that has `value` in one field, and returns its other field: place or addend. */
static uint64_t relocation(struct go_table *table, size_t field, uint64_t value)
{
    struct elf_section *section = sections_find(table->file, ".rela.dyn");
    for (uint64_t at = 0; section && (at = scan(section, at, value, ~0ULL)) < section->size; at += WORD) {
        Elf64_Rela entry;
        if (at % sizeof entry == field && section_copy(section, at - field, &entry, sizeof entry))
            return field ? entry.r_offset : (uint64_t)entry.r_addend;
    }
    return 0;
}

/* Some linkers leave a pointer of a position-independent file zero, for its relocation to fill. */
static uint64_t pointer_at(struct go_table *table, uint64_t address)
{
    uint64_t value = number_at(table, address, WORD);
    return value ? value : relocation(table, offsetof(Elf64_Rela, r_offset), address);
}

/* moduledata starts with pointers to the header and to the names. */
static uint64_t find_module(struct go_table *table)
{
    static const char *const homes[] = {".go.module", ".noptrdata"};
    for (size_t i = 0; i < ARRAY_LENGTH(homes); i++) {
        struct elf_section *home = sections_find(table->file, homes[i]);
        for (uint64_t at = 0; home && (at = scan(home, at, table->header, ~0ULL)) < home->size; at += WORD)
            if (number_at(table, home->address + at + MODULE_NAMES * WORD, WORD) == table->names)
                return home->address + at;
    }
    return relocation(table, offsetof(Elf64_Rela, r_addend), table->header);
}

static bool read_header(struct go_table *table, uint64_t address)
{
    uint64_t words[HEADER_INDEX + 1];
    struct cursor bytes = bytes_at(table, address, sizeof words);
    for (size_t i = 0; i < ARRAY_LENGTH(words); i++)
        words[i] = cursor_unsigned(&bytes, WORD);
    uint32_t magic = (uint32_t)words[0];
    table->quantum = words[0] >> 48 & 0xff;
    if (bytes.failed || (magic != MAGIC_1_18 && magic != MAGIC_1_20) || words[0] >> 56 != WORD ||
        !table->quantum || words[HEADER_COUNT] > table->home->size / WORD ||
        words[HEADER_INDEX] > table->home->size || words[HEADER_NAMES] < sizeof words)
        return false;
    table->header = address;
    table->has_start_lines = magic == MAGIC_1_20;
    table->count = words[HEADER_COUNT];
    table->text = words[HEADER_TEXT];
    table->names = address + words[HEADER_NAMES];
    table->units = address + words[HEADER_UNITS];
    table->files = address + words[HEADER_FILES];
    table->values = address + words[HEADER_VALUES];
    table->index = address + words[HEADER_INDEX];
    return true;
}

static bool find_header(struct go_table *table)
{
    struct elf_section *home = sections_find(table->file, ".gopclntab");
    if (home || (home = sections_find(table->file, ".data.rel.ro.gopclntab")))
        return read_header(table, home->address);
    /* Before Go 1.26, an external linker merges the table of a position-independent file into this section.
     */
    home = sections_find(table->file, ".go.buildinfo") ? sections_find(table->file, ".data.rel.ro") : NULL;
    for (uint64_t at = 0; home && (at = scan(home, at, MAGIC_1_18, 0xfffffffffffe)) < home->size; at += WORD)
        if (read_header(table, home->address + at))
            return true;
    return false;
}

struct go_table *go_table_open(struct object *object)
{
    struct go_table *table = object->is_64_bit ? calloc(1, sizeof *table) : NULL;
    if (table && (table->file = sections_open(object)) && find_header(table)) {
        /* From Go 1.26 the header does not say where Go's code starts, and with cgo .text starts earlier. */
        uint64_t module = table->text ? 0 : find_module(table);
        if (module)
            table->text = pointer_at(table, module + MODULE_TEXT * WORD);
        if (table->text)
            return table;
    }
    go_table_close(table);
    return NULL;
}

void go_table_close(struct go_table *table)
{
    if (table)
        sections_close(table->file);
    free(table);
}

uint64_t go_table_resident(const struct go_table *table)
{
    return table ? table->file->resident : 0;
}

static uint64_t start_of(struct go_table *table, uint64_t position)
{
    return table->text + number_at(table, table->index + position * 8, 4);
}

static uint32_t field(struct go_table *table, const struct go_function *function, uint64_t offset)
{
    return (uint32_t)number_at(table, function->record + offset, 4);
}

/* The record ends with four bytes (kind, flags, padding, a count), and two arrays follow it. */
static uint64_t record_size(const struct go_table *table)
{
    return table->has_start_lines ? 44 : 40;
}

bool go_table_get(struct go_table *table, uint64_t position, struct go_function *function)
{
    if (position >= table->count)
        return false;
    function->start = start_of(table, position);
    function->end = start_of(table, position + 1);
    function->record = table->index + number_at(table, table->index + position * 8 + 4, 4);
    function->flags = (uint8_t)number_at(table, function->record + record_size(table) - 3, 1);
    function->name = string_at(table, table->names + field(table, function, RECORD_NAME));
    return function->name;
}

bool go_table_find(struct go_table *table, uint64_t address, struct go_function *function)
{
    uint64_t low = 0, high = table->count;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (start_of(table, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && go_table_get(table, low - 1, function) && address < function->end;
}

static struct go_range ranges(struct go_table *table, const struct go_function *function, uint64_t offset)
{
    uint32_t values = field(table, function, offset);
    return (struct go_range){.end = function->start,
                             .value = -1,
                             .table = table,
                             .next = table->values + values,
                             .limit = values ? function->end : 0};
}

struct go_range go_table_sp_ranges(struct go_table *table, const struct go_function *function)
{
    return ranges(table, function, RECORD_SP);
}

bool go_range_next(struct go_range *range)
{
    if (range->end >= range->limit || range->steps == MAX_RANGES)
        return false;
    struct cursor bytes = bytes_at(range->table, range->next, 10);
    const uint8_t *first = bytes.at;
    uint32_t change = (uint32_t)cursor_uleb(&bytes), length = (uint32_t)cursor_uleb(&bytes);
    if (bytes.failed || (!change && range->steps))
        return false;
    range->steps++;
    range->next += (uint64_t)(bytes.at - first);
    range->value = (int32_t)((uint32_t)range->value + (-(change & 1) ^ change >> 1));
    range->start = range->end;
    range->end += length * range->table->quantum;
    if (range->end > range->limit || range->end < range->start)
        range->end = range->limit;
    return true;
}

/* The value at an address of the table that a field of the record points to, or -1. */
static int32_t value_at(struct go_table *table, const struct go_function *function, uint64_t offset,
                        uint64_t address)
{
    for (struct go_range range = ranges(table, function, offset); go_range_next(&range);)
        if (address < range.end)
            return range.value;
    return -1;
}

static uint64_t find_funcdata(struct go_table *table)
{
    uint64_t module = find_module(table);
    if (!module)
        return 0;
    /* From Go 1.26 the next field is the end of .gopclntab, which holds as others come and go before it. */
    const struct elf_section *home = section_of(table, table->header);
    for (uint64_t word = MODULE_FUNCDATA; word < MODULE_FUNCDATA + 8; word++)
        if (home && sections_find(table->file, ".go.module") &&
            pointer_at(table, module + (word + 1) * WORD) == home->address + home->size)
            return pointer_at(table, module + word * WORD);
    return pointer_at(table,
                      module + (table->has_start_lines ? MODULE_FUNCDATA : MODULE_FUNCDATA_1_18) * WORD);
}

/* The address of the function's array of inlined calls, or 0. */
static uint64_t inline_tree(struct go_table *table, const struct go_function *function)
{
    uint64_t size = record_size(table), value_count = field(table, function, RECORD_VALUE_COUNT);
    if (value_count <= VALUES_INLINE_INDEX ||
        number_at(table, function->record + size - 1, 1) <= FUNCDATA_INLINE_TREE)
        return 0;
    uint32_t offset = field(table, function, size + 4 * (value_count + FUNCDATA_INLINE_TREE));
    if (!table->sought_funcdata)
        table->funcdata = find_funcdata(table);
    table->sought_funcdata = true;
    return offset != UINT32_MAX && table->funcdata ? table->funcdata + offset : 0;
}

static struct source_frame position_at(struct go_table *table, const struct go_function *function,
                                       uint64_t address)
{
    int32_t file = value_at(table, function, RECORD_FILE, address);
    int32_t line = value_at(table, function, RECORD_LINE, address);
    if (file < 0 || line < 0)
        return (struct source_frame){0};
    uint64_t name =
        number_at(table, table->units + 4 * ((uint64_t)file + field(table, function, RECORD_UNIT)), 4);
    return (struct source_frame){.file = name == UINT32_MAX ? NULL : string_at(table, table->files + name),
                                 .line = (uint32_t)line};
}

void go_table_frames(struct go_table *table, const struct go_function *function, uint64_t address,
                     struct source_frames *frames)
{
    bool is_new = table->has_start_lines;
    uint64_t tree = inline_tree(table, function), indexes = record_size(table) + 4ULL * VALUES_INLINE_INDEX;
    struct source_frame *end = frames->items + MAX_INLINE_DEPTH, *frame = end - 1;
    for (int32_t index;
         tree && frame > frames->items && (index = value_at(table, function, indexes, address)) >= 0;
         frame--) {
        uint64_t name = tree + (is_new ? 16 * (uint64_t)index + 4 : 20 * (uint64_t)index + 12);
        *frame = position_at(table, function, address);
        frame->name = string_at(table, table->names + number_at(table, name, 4));
        frame->start_line = is_new ? (uint32_t)number_at(table, name + 8, 4) : 0;
        /* An instruction of the caller that stands for the call. */
        address = function->start + number_at(table, name + 4, 4);
    }
    *frame = position_at(table, function, address);
    frame->name = function->name;
    frame->start_line = is_new ? field(table, function, RECORD_START_LINE) : 0;
    frames->count = (size_t)(end - frame);
    memmove(frames->items, frame, frames->count * sizeof *frame);
}
