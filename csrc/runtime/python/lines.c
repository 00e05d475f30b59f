#include "runtime/python/lines.h"

#define NO_LINE (-128)
#define LAST_UNIT (1U << 27)

enum location { FIRST_ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM, NO_LOCATION };

static bool add_run(line_runs *runs, uint32_t end, uint32_t line)
{
    line = line > INT32_MAX ? 0 : line;
    if (!runs->count || runs->items[runs->count - 1].line != line)
        return vector_push(runs, (struct line_run){end, line});
    runs->items[runs->count - 1].end = end;
    return true;
}

/* Up to 3.9 a pair says how far on the next line starts, and from 3.10 on how long it lasts. */
static bool decode_pairs(struct cursor *table, bool are_steps, uint32_t line, line_runs *runs)
{
    uint32_t bytes = 0;
    while (table->at < table->end) {
        bytes += (uint32_t)cursor_unsigned(table, 1);
        int64_t change = cursor_signed(table, 1);
        bool has_line = are_steps || change != NO_LINE;
        uint32_t next = has_line ? line + (uint32_t)change : line;
        if (!add_run(runs, (bytes + 1) / 2, are_steps ? line : has_line ? next : 0))
            return false;
        line = next;
    }
    return !are_steps || add_run(runs, LAST_UNIT, line);
}

/* Six bits a byte, the lowest first, with the sign in the lowest of all. */
static uint32_t read_change(struct cursor *table)
{
    uint64_t value = 0, byte = 64;
    for (unsigned shift = 0; byte & 64 && shift < 36; shift += 6)
        value |= ((byte = cursor_unsigned(table, 1)) & 63) << shift;
    return (uint32_t)(value & 1 ? 0 - (value >> 1) : value >> 1);
}

/* Only the first byte of an entry has its top bit set, so the columns need no decoding. */
static bool decode_locations(struct cursor *table, uint32_t line, line_runs *runs)
{
    for (uint32_t end = 0; table->at < table->end;) {
        uint32_t first = (uint32_t)cursor_unsigned(table, 1), form = first >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG_FORM)
            line += read_change(table);
        else if (form >= FIRST_ONE_LINE && form != NO_LOCATION)
            line += form - FIRST_ONE_LINE;
        end += (first & 7) + 1;
        if (first < 128 || !add_run(runs, end, form == NO_LOCATION ? 0 : line))
            return false;
        while (table->at < table->end && *table->at < 128)
            table->at++;
    }
    return true;
}

void py_lines_decode(struct cursor table, enum py_line_format format, uint32_t first_line, uint32_t units,
                     line_runs *runs)
{
    bool is_sound = format == PY_LOCATIONS ? decode_locations(&table, first_line, runs)
                                           : decode_pairs(&table, format == PY_LINE_STEPS, first_line, runs);
    if (!is_sound || table.failed || (units && runs->count && runs->items[runs->count - 1].end != units))
        runs->count = 0;
}

uint32_t py_lines_find(const line_runs *runs, uint32_t unit)
{
    size_t low = 0, high = runs->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (runs->items[middle].end <= unit)
            low = middle + 1;
        else
            high = middle;
    }
    return low < runs->count ? runs->items[low].line : 0;
}
