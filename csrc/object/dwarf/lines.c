#include "object/dwarf/lines.h"

#include <dwarf.h>
#include <stdio.h>
#include <stdlib.h>

#include "object/dwarf/value.h"

#define MAX_PATHS (1 << 20)
#define MAX_PATH_COLUMNS 16

struct line_path {
    uint64_t name; /* with `form`, a debug_value: most files hold only types, and are never asked for */
    uint32_t form, folder;
    char *whole;
};

struct line_row {
    uint32_t offset; /* from the start of its sequence */
    uint32_t file, line;
};

struct program {
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    struct cursor operand_counts, code;
};

struct machine {
    uint64_t address, sequence_start;
    uint32_t file, line;
    size_t first_row;
};

static bool add_path(struct debug_lines *lines, bool is_file, struct debug_value name, uint64_t folder)
{
    struct line_path path = {name.number, name.form, (uint32_t)folder, NULL};
    if (lines->files.count + lines->folders.count > MAX_PATHS || !debug_sections_spend(lines->unit->file, 4))
        return false;
    return is_file ? vector_push(&lines->files, path) : vector_push(&lines->folders, path);
}

/* Before DWARF 5 both lists count from 1, and end with an empty name. */
static bool read_old_paths(struct debug_lines *lines, const struct debug_unit *shape, struct cursor *header,
                           bool is_file)
{
    struct debug_value name = {0};
    for (uint64_t folder = 0; add_path(lines, is_file, name, folder);) {
        name = debug_value_read(shape, header, DW_FORM_string);
        if (header->failed || !*debug_value_string(shape, name))
            return !header->failed;
        if (is_file) {
            folder = cursor_uleb(header);
            cursor_uleb(header);
            cursor_uleb(header);
        }
    }
    return false;
}

static bool read_paths(struct debug_lines *lines, const struct debug_unit *shape, struct cursor *header,
                       bool is_file)
{
    uint64_t contents[MAX_PATH_COLUMNS], forms[MAX_PATH_COLUMNS], columns = cursor_unsigned(header, 1);
    if (columns > MAX_PATH_COLUMNS)
        return false;
    for (uint64_t i = 0; i < columns; i++) {
        contents[i] = cursor_uleb(header);
        forms[i] = cursor_uleb(header);
    }
    for (uint64_t count = cursor_uleb(header); count; count--) {
        struct debug_value name = {0};
        uint64_t folder = 0;
        for (uint64_t i = 0; i < columns; i++) {
            struct debug_value value = debug_value_read(shape, header, forms[i]);
            if (contents[i] == DW_LNCT_path)
                name = value;
            else if (contents[i] == DW_LNCT_directory_index)
                folder = value.number;
        }
        if (header->failed || !add_path(lines, is_file, name, folder))
            return false;
    }
    return true;
}

static bool read_header(struct debug_lines *lines, struct cursor cursor, struct program *program)
{
    struct debug_unit shape = *lines->unit;
    shape.offset_size = debug_skip_length(&cursor);
    uint64_t version = cursor_unsigned(&cursor, 2);
    cursor_take(&cursor, version >= 5 ? 2 : 0);
    struct cursor header = cursor_take(&cursor, cursor_unsigned(&cursor, shape.offset_size));
    program->code = cursor;
    program->instruction_size = (uint8_t)cursor_unsigned(&header, 1);
    cursor_take(&header, version >= 4 ? 2 : 1);
    program->line_base = (int8_t)cursor_signed(&header, 1);
    program->line_range = (uint8_t)cursor_unsigned(&header, 1);
    program->opcode_base = (uint8_t)cursor_unsigned(&header, 1);
    program->operand_counts = cursor_take(&header, program->opcode_base - 1U);
    if (header.failed || version < 2 || version > 5 || !program->line_range)
        return false;
    return (version >= 5 ? read_paths : read_old_paths)(lines, &shape, &header, false) &&
           (version >= 5 ? read_paths : read_old_paths)(lines, &shape, &header, true);
}

/* Of several rows at one address the last counts, and a row that repeats the one before adds nothing. */
static bool add_row(struct debug_lines *lines, struct machine *machine)
{
    if (lines->rows.count == machine->first_row)
        machine->sequence_start = machine->address;
    struct line_row row = {(uint32_t)(machine->address - machine->sequence_start), machine->file,
                           machine->line};
    if (lines->rows.count > machine->first_row) {
        struct line_row *last = &lines->rows.items[lines->rows.count - 1];
        if (last->offset == row.offset)
            *last = row;
        if (last->line == row.line && last->file == row.file)
            return true;
    }
    return vector_push(&lines->rows, row);
}

static bool end_sequence(struct debug_lines *lines, struct machine *machine)
{
    if (!vector_reserve(&lines->first_rows, lines->first_rows.count + 1))
        return false;
    if (lines->rows.count > machine->first_row &&
        debug_range_add(lines->unit->file, &lines->sequences, machine->sequence_start, machine->address,
                        (uint32_t)lines->first_rows.count - 1))
        lines->first_rows.items[lines->first_rows.count++] = (uint32_t)lines->rows.count;
    else
        lines->rows.count = machine->first_row;
    *machine = (struct machine){.file = 1, .line = 1, .first_row = lines->rows.count};
    return true;
}

static bool step_extended(struct debug_lines *lines, struct program *program, struct machine *machine)
{
    struct cursor operands = cursor_take(&program->code, cursor_uleb(&program->code));
    uint64_t opcode = cursor_unsigned(&operands, 1);
    if (opcode == DW_LNE_set_address)
        machine->address = cursor_unsigned(&operands, lines->unit->address_size);
    return opcode != DW_LNE_end_sequence || end_sequence(lines, machine);
}

static bool step(struct debug_lines *lines, struct program *program, struct machine *machine)
{
    struct cursor *code = &program->code;
    unsigned opcode = *code->at++;
    if (opcode >= program->opcode_base) {
        unsigned special = opcode - program->opcode_base;
        machine->address += (uint64_t)(special / program->line_range) * program->instruction_size;
        machine->line += (uint32_t)(program->line_base + (int)(special % program->line_range));
        return add_row(lines, machine);
    }
    switch (opcode) {
    case 0:
        return step_extended(lines, program, machine);
    case DW_LNS_copy:
        return add_row(lines, machine);
    case DW_LNS_advance_pc:
        machine->address += cursor_uleb(code) * program->instruction_size;
        break;
    case DW_LNS_advance_line:
        machine->line += (uint32_t)cursor_sleb(code);
        break;
    case DW_LNS_set_file:
        machine->file = (uint32_t)cursor_uleb(code);
        break;
    case DW_LNS_const_add_pc:
        machine->address +=
            (uint64_t)((255U - program->opcode_base) / program->line_range) * program->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        machine->address += cursor_unsigned(code, 2);
        break;
    default:
        for (unsigned count = program->operand_counts.at[opcode - 1]; count; count--)
            cursor_uleb(code);
    }
    return true;
}

uint64_t debug_lines_load(struct debug_lines *lines, const struct debug_unit *unit,
                          const struct debug_entry *root)
{
    *lines = (struct debug_lines){.unit = unit, .folder = debug_entry_string(unit, root, AT_COMP_DIR)};
    uint64_t offset = debug_entry_number(root, AT_STMT_LIST);
    uint64_t end = debug_entry_has(root, AT_STMT_LIST) ? debug_table_end(unit->file->line, offset) : 0;
    struct program program;
    struct machine machine = {.file = 1, .line = 1};
    if (end && debug_sections_spend(unit->file, end - offset) && vector_push(&lines->first_rows, 0) &&
        read_header(lines, section_bytes(unit->file->line, offset, end - offset), &program))
        while (program.code.at < program.code.end && step(lines, &program, &machine))
            continue;
    ranges_sort(&lines->sequences);
    return lines->rows.capacity * sizeof(struct line_row) +
           lines->sequences.capacity * sizeof(struct indexed_range) +
           (lines->files.capacity + lines->folders.capacity) * sizeof(struct line_path);
}

void debug_lines_free(struct debug_lines *lines)
{
    for (size_t i = 0; i < lines->files.count; i++)
        free(lines->files.items[i].whole);
    free(lines->files.items);
    free(lines->folders.items);
    free(lines->sequences.items);
    free(lines->first_rows.items);
    free(lines->rows.items);
}

static const char *name_of(const struct debug_lines *lines, const struct line_path *path)
{
    return debug_value_string(lines->unit, (struct debug_value){path->name, path->form});
}

const char *debug_lines_file(struct debug_lines *lines, uint64_t number)
{
    if (number >= lines->files.count)
        return NULL;
    struct line_path *file = &lines->files.items[number];
    const char *name = file->whole ? file->whole : name_of(lines, file);
    if (file->whole || !name || name[0] == '/')
        return name;
    const char *folder =
        file->folder < lines->folders.count ? name_of(lines, &lines->folders.items[file->folder]) : NULL;
    /* Folder 0 of DWARF 5 is the compiler's own. */
    const char *base = folder && (folder[0] == '/' || !file->folder) ? NULL : lines->folder;
    if (asprintf(&file->whole, "%.4096s%s%.4096s%s%.4096s", base ? base : "", base && base[0] ? "/" : "",
                 folder ? folder : "", folder && folder[0] ? "/" : "", name) < 0)
        file->whole = NULL;
    return file->whole;
}

bool debug_lines_find(struct debug_lines *lines, uint64_t address, struct source_frame *frame)
{
    const struct indexed_range *sequence = ranges_find(&lines->sequences, address);
    if (!sequence)
        return false;
    size_t low = lines->first_rows.items[sequence->value];
    for (size_t count = lines->first_rows.items[sequence->value + 1] - low; count > 1; count -= count / 2) {
        __builtin_prefetch(&lines->rows.items[low + count / 4]);
        __builtin_prefetch(&lines->rows.items[low + count / 2 + count / 4]);
        low += count / 2 & -(size_t)(lines->rows.items[low + count / 2].offset <= address - sequence->start);
    }
    frame->file = debug_lines_file(lines, lines->rows.items[low].file);
    frame->line = lines->rows.items[low].line;
    return true;
}
