#include "object/elf/symbols.h"

#include <elf.h>
#include <stdlib.h>

#include "object/elf/fde.h"

#define MAX_SYMBOLS (1 << 25)
#define MAX_ALIASES 64
#define VERSION_HIDDEN 0x8000
#define BATCH 1024

static size_t entry_size(const struct elf_section *table)
{
    return table->file->object->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static Elf64_Sym decode(const uint8_t *bytes, size_t size)
{
    Elf64_Sym wide;
    Elf32_Sym narrow;
    if (size == sizeof wide) {
        memcpy(&wide, bytes, sizeof wide);
        return wide;
    }
    memcpy(&narrow, bytes, sizeof narrow);
    return (Elf64_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                       narrow.st_shndx, narrow.st_value, narrow.st_size};
}

static bool read_entry(struct elf_section *table, uint64_t number, Elf64_Sym *entry)
{
    size_t size = entry_size(table);
    struct cursor bytes = section_bytes(table, number * size, size);
    if ((size_t)(bytes.end - bytes.at) != size)
        return false;
    *entry = decode(bytes.at, size);
    return true;
}

const char *symbols_entry_name(struct elf_section *table, uint64_t number)
{
    Elf64_Sym entry;
    if (!table || !read_entry(table, number, &entry))
        return NULL;
    return section_string(sections_at(table->file, table->link), entry.st_name);
}

bool symbols_next_variable(struct elf_section *table, size_t *cursor, struct symbol *symbol,
                           bool *is_of_thread)
{
    for (Elf64_Sym entry; table && *cursor < MAX_SYMBOLS && read_entry(table, (*cursor)++, &entry);) {
        int type = ELF64_ST_TYPE(entry.st_info);
        if (entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS ||
            (type != STT_OBJECT && type != STT_TLS && type != STT_NOTYPE))
            continue;
        *symbol = (struct symbol){section_string(sections_at(table->file, table->link), entry.st_name),
                                  entry.st_value, entry.st_size, ELF64_ST_BIND(entry.st_info), false};
        *is_of_thread = type == STT_TLS;
        if (symbol->name && symbol->name[0])
            return true;
    }
    return false;
}

static bool is_function(const struct symbols *symbols, const Elf64_Sym *entry)
{
    const struct sections *file = symbols->table->file;
    int type = ELF64_ST_TYPE(entry->st_info);
    if (entry->st_shndx == SHN_UNDEF || !entry->st_name)
        return false;
    if (type == STT_FUNC || type == STT_GNU_IFUNC)
        return true;
    /* Assembly often leaves the type out. Local labels, and arm64's $x and $d marks, are not functions. */
    return type == STT_NOTYPE && (entry->st_size || ELF64_ST_BIND(entry->st_info) != STB_LOCAL) &&
           entry->st_shndx < file->list.count && file->list.items[entry->st_shndx].flags & SHF_EXECINSTR;
}

void symbols_load(struct symbols *symbols, struct elf_section *table)
{
    *symbols = (struct symbols){.table = table};
    if (!table)
        return;
    symbols->names = sections_at(table->file, table->link);
    symbols->versions = table->type == SHT_DYNSYM ? sections_find(table->file, ".gnu.version") : NULL;
    size_t size = entry_size(table), count = table->size / size;
    uint8_t batch[BATCH * sizeof(Elf64_Sym)];
    bool ok = count <= MAX_SYMBOLS;
    for (size_t first = 0; ok && first < count; first += BATCH) {
        size_t length = count - first < BATCH ? count - first : BATCH;
        ok = section_copy(table, first * size, batch, length * size);
        for (size_t i = 0; ok && i < length; i++) {
            Elf64_Sym entry = decode(batch + i * size, size);
            if (is_function(symbols, &entry))
                ok = ranges_add(&symbols->ranges, entry.st_value, entry.st_size, (uint32_t)(first + i));
        }
    }
    ranges_sort(&symbols->ranges);
}

void symbols_free(struct symbols *symbols)
{
    free(symbols->ranges.items);
    *symbols = (struct symbols){0};
}

bool symbols_get(struct symbols *symbols, size_t position, struct symbol *symbol)
{
    const struct indexed_range *range = &symbols->ranges.items[position];
    Elf64_Sym entry;
    if (!read_entry(symbols->table, range->value, &entry))
        return false;
    const char *name = section_string(symbols->names, entry.st_name);
    if (!name || !name[0])
        return false;
    /* .dynsym marks such a version in a table of its own, .symtab with one @ rather than two. */
    struct cursor version = section_bytes(symbols->versions, 2ULL * range->value, 2);
    const char *at = strchr(name, '@');
    bool is_retired = cursor_unsigned(&version, 2) & VERSION_HIDDEN || (at && at[1] != '@');
    *symbol = (struct symbol){name, range->start, range->size, ELF64_ST_BIND(entry.st_info), is_retired};
    return true;
}

/* Lower for the name that callers write: `read` before `__read`, `free` before the retired `cfree`. */
static size_t obscurity(const struct symbol *symbol)
{
    size_t length = strcspn(symbol->name, "@") & 0xffffff;
    size_t is_local = symbol->binding == STB_LOCAL, underscores = strspn(symbol->name, "_");
    size_t is_retired = symbol->is_retired;
    return is_local << 30 | is_retired << 29 | (underscores < 3 ? underscores : 3) << 24 | length;
}

/* Picks among the aliases that end at `last`. */
static bool choose(struct symbols *symbols, const struct indexed_range *last, uint64_t address,
                   struct symbol *best)
{
    size_t position = (size_t)(last - symbols->ranges.items);
    bool found = false;
    for (size_t back = 0; back <= position && back < MAX_ALIASES; back++) {
        const struct indexed_range *range = last - back;
        struct symbol alias;
        if (range->start != last->start)
            break;
        if ((last->size && address - range->start >= range->size) ||
            !symbols_get(symbols, position - back, &alias))
            continue;
        if (!found || obscurity(&alias) <= obscurity(best))
            *best = alias;
        found = true;
    }
    return found;
}

static bool sizeless_reaches(struct symbols *symbols, struct object *code, const struct indexed_range *range,
                             uint64_t address)
{
    Elf64_Sym entry;
    const struct sections *file = symbols->table->file;
    if (range->size || !read_entry(symbols->table, range->value, &entry) ||
        entry.st_shndx >= file->list.count)
        return false;
    const struct elf_section *home = &file->list.items[entry.st_shndx];
    if (address - home->address >= home->size)
        return false;
    struct fde fde;
    bool has_entry = fde_find(code, address, &fde);
    uint64_t start = fde.start;
    if (has_entry)
        fde_free(&fde);
    /* With no unwind entry, only a table that lists static functions too can say that none lies between. */
    return range->start == address ||
           (range->start >= start && (has_entry || symbols->table->type == SHT_SYMTAB));
}

bool symbols_find(struct symbols *symbols, struct object *code, uint64_t address, struct symbol *symbol)
{
    const struct indexed_range *range = ranges_find(&symbols->ranges, address);
    if (range)
        return choose(symbols, range, address, symbol);
    size_t rank = ranges_rank(&symbols->ranges, address);
    range = rank ? &symbols->ranges.items[rank - 1] : NULL;
    return range && sizeless_reaches(symbols, code, range, address) &&
           choose(symbols, range, address, symbol);
}
