#include "runtime/python/methods.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>

#define LARGEST_DATA (64 << 20)
#define LONGEST_NAME 128
#define ALL_METHOD_FLAGS 0x3ff
/* These are of Python's stable interface, and count words. */
#define METHOD_WORDS 4
#define METHOD_FUNCTION 1
#define METHOD_FLAGS 2
#define NAME_BEFORE_TABLE 3 /* a module's before its methods, and a type's before its slots */
#define TYPE_NAME_BEFORE_METHODS 26
#define METHODS_SLOT 64
#define LAST_SLOT 255

/* The file's data, as it is once it has been loaded at 0. */
struct data {
    struct sections *file;
    struct elf_section *texts;
    uint64_t address, *words;
    size_t count;
};

static void relocate(struct data *data)
{
    struct elf_section *list = sections_find(data->file, ".rela.dyn");
    struct cursor in = section_bytes(list, 0, LARGEST_DATA);
    for (struct cursor bytes; !(bytes = cursor_take(&in, sizeof(Elf64_Rela))).failed;) {
        Elf64_Rela entry;
        Elf64_Sym symbol = {0};
        memcpy(&entry, bytes.at, sizeof entry);
        uint64_t index = (entry.r_offset - data->address) / 8, number = ELF64_R_SYM(entry.r_info);
        if (index >= data->count)
            continue;
        struct cursor found =
            section_bytes(sections_at(data->file, list->link), number * sizeof symbol, sizeof symbol);
        if (found.end - found.at == sizeof symbol)
            memcpy(&symbol, found.at, sizeof symbol);
        data->words[index] = symbol.st_value + (uint64_t)entry.r_addend;
    }
}

/* NULL unless the word points to something like a name. */
static const char *name_at(const struct data *data, size_t index)
{
    uint64_t offset = index < data->count ? data->words[index] - data->texts->address : UINT64_MAX;
    const char *name = offset < data->texts->size ? section_string(data->texts, offset) : NULL;
    size_t length =
        name ? strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.") : 0;
    return length && length < LONGEST_NAME && !name[length] ? name : NULL;
}

/* The count, unless the word points to a word of the data. */
static size_t follow(const struct data *data, size_t index)
{
    uint64_t offset = data->words[index] - data->address;
    return offset % 8 || offset / 8 > data->count ? data->count : offset / 8;
}

static bool is_method(const struct data *data, size_t index)
{
    if (index + METHOD_WORDS > data->count || data->words[index + METHOD_FLAGS] - 1 >= ALL_METHOD_FLAGS)
        return false;
    const struct segment *code = object_segment_at(data->file->object, data->words[index + METHOD_FUNCTION]);
    return code && code->executable && name_at(data, index);
}

/* One function may serve as several methods, and then only what they have in common can be said. */
static void add_name(struct table *names, uint64_t function, const char *owner, const char *name)
{
    char whole[2 * LONGEST_NAME], *earlier = table_pointer(table_get(names, function));
    bool is_plain = strcmp(owner, "builtins") == 0;
    int prefix = snprintf(whole, sizeof whole, "%s%s%s", is_plain ? "" : owner, is_plain ? "" : ".", name) -
                 (int)strlen(name);
    const char *dot = earlier ? strrchr(earlier, '.') : NULL, *old = dot ? dot + 1 : earlier;
    if (earlier && (old - earlier != prefix || strncmp(earlier, whole, (size_t)prefix) != 0))
        snprintf(whole, sizeof whole, strcmp(old, name) == 0 ? "*.%s" : "%.0s", name);
    else if (earlier && (*old != '_' || *name == '_') && (strlen(old) <= strlen(name) || *name == '_'))
        return;
    char *copy = strdup(whole);
    free(copy && table_put(names, function, (uintptr_t)copy) ? earlier : copy);
}

static void add_methods(const struct data *data, size_t first, const char *owner, struct table *names)
{
    for (size_t at = first; owner && is_method(data, at); at += METHOD_WORDS)
        add_name(names, data->words[at + METHOD_FUNCTION], owner, name_at(data, at));
}

/* A type that is made at run time has a list of numbered slots. */
static void add_slots(const struct data *data, size_t first, const char *owner, struct table *names)
{
    for (size_t at = first; at + 1 < data->count && data->words[at] - 1 < LAST_SLOT; at += 2) {
        if (data->words[at] == METHODS_SLOT)
            add_methods(data, follow(data, at + 1), owner, names);
    }
}

static void read_section(struct sections *file, const struct elf_section *section, struct table *names)
{
    struct data data = {file, sections_find(file, ".rodata"), section->address, calloc(1, section->size + 1),
                        section->size / 8};
    if (data.words && data.texts &&
        object_read(file->object, data.address, data.words, section->size) == section->size) {
        relocate(&data);
        for (size_t at = 0; at < data.count; at++) {
            size_t target = follow(&data, at);
            const char *near = target < data.count ? name_at(&data, at - NAME_BEFORE_TABLE) : NULL;
            if (is_method(&data, target))
                add_methods(&data, target,
                            near ? near
                            : data.words[at - !!at] == METHODS_SLOT
                                ? NULL
                                : name_at(&data, at - TYPE_NAME_BEFORE_METHODS),
                            names);
            else if (near)
                add_slots(&data, target, near, names);
        }
    }
    free(data.words);
}

void py_methods_read(struct sections *file, struct table *names)
{
    const struct elf_section *section = sections_find(file, ".data");
    if (section && section->size <= LARGEST_DATA)
        read_section(file, section, names);
}

void py_methods_free(struct table *names)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(names, &cursor));)
        free(table_pointer(slot->value));
    table_clear(names);
}
