#include "symbolize/kallsyms.h"

#include <stdlib.h>
#include <string.h>

#include "symbolize/lines.h"

#define MAX_SYMBOLS (1 << 23)
#define NOT_A_FUNCTION UINT32_MAX
/* The table has no sizes, so a function ends at the next symbol. These bound one that has none nearby. */
#define MAX_FUNCTION_SIZE (256 << 10)
#define MODULE_PAGE 4096

static bool add_name(struct kallsyms *table, const char *name, size_t length)
{
    if (!vector_reserve(&table->names, table->names.count + length + 1))
        return false;
    memcpy(table->names.items + table->names.count, name, length);
    table->names.count += length;
    table->names.items[table->names.count++] = '\0';
    return true;
}

static bool marks_end_of_text(const char *name, size_t length)
{
    return (length == 6 && memcmp(name, "_etext", 6) == 0) ||
           (length == 10 && memcmp(name, "_einittext", 10) == 0);
}

/* A line is "ADDRESS TYPE NAME", then "\t[MODULE]" outside the kernel's own image. */
static bool add_line(void *context, const char *line)
{
    struct kallsyms *table = context;
    uint64_t address;
    if (!lines_field(&line, &address) || !line[0] || line[1] != ' ')
        return true;

    const char *name = line + 2;
    size_t length = strcspn(name, "\t ");
    if (!address || !length || strncmp(name, "__pfx_", 6) == 0 || name[0] == '$')
        return true;
    uint32_t value = NOT_A_FUNCTION;
    if (strchr("tTwW", line[0]) && !marks_end_of_text(name, length)) {
        const char *module = name + length + strspn(name + length, "\t ");
        value = (uint32_t)table->names.count;
        if (!add_name(table, name, length) || !add_name(table, module, strlen(module)))
            return false;
    }
    return table->ranges.count < MAX_SYMBOLS && ranges_add(&table->ranges, address, 0, value);
}

void kallsyms_load(struct kallsyms *table, int fd)
{
    uint64_t offset = 0;
    *table = (struct kallsyms){0};
    lines_read(fd, &offset, 1 << 30, add_line, table);
    ranges_sort(&table->ranges);
}

void kallsyms_free(struct kallsyms *table)
{
    free(table->ranges.items);
    free(table->names.items);
    *table = (struct kallsyms){0};
}

static const char *name_of(const struct kallsyms *table, const struct indexed_range *range)
{
    return range->value == NOT_A_FUNCTION ? NULL : table->names.items + range->value;
}

static const char *module_of(const char *name)
{
    return name + strlen(name) + 1;
}

bool kallsyms_find(const struct kallsyms *table, uint64_t address, struct answer *answer)
{
    size_t rank = ranges_rank(&table->ranges, address);
    if (!rank)
        return false;
    uint64_t start = table->ranges.items[rank - 1].start;
    const char *best = NULL;
    for (size_t i = rank; i > 0 && table->ranges.items[i - 1].start == start; i--) {
        const char *alias = name_of(table, &table->ranges.items[i - 1]);
        if (alias && (!best || strspn(alias, "_") <= strspn(best, "_")))
            best = alias;
    }
    if (!best)
        return false;
    const char *module = module_of(best);
    const struct indexed_range *next = rank < table->ranges.count ? &table->ranges.items[rank] : NULL;
    const char *next_name = next ? name_of(table, next) : NULL;
    bool reaches_next = next && next->start - start <= MAX_FUNCTION_SIZE &&
                        strcmp(module, next_name ? module_of(next_name) : "") == 0;
    if (!reaches_next && address - start >= MODULE_PAGE)
        return false;
    answer_name(answer, best, start);
    if (module[0])
        answer->module = module;
    return true;
}

uint64_t kallsyms_address_of(const struct kallsyms *table, const char *name)
{
    for (size_t i = 0; i < table->ranges.count; i++) {
        const char *candidate = name_of(table, &table->ranges.items[i]);
        if (candidate && strcmp(candidate, name) == 0)
            return table->ranges.items[i].start;
    }
    return 0;
}
