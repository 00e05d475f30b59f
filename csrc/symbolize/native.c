#include "symbolize/native.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "object/code/inferred.h"
#include "object/dwarf/info.h"
#include "object/elf/fde.h"
#include "object/elf/stubs.h"
#include "object/go/table.h"
#include "symbolize/demangle.h"

struct native_file {
    struct sections *code, *debug, *embedded; /* the last two may be NULL */
    struct debug_search *search;
    struct go_table *go;
    struct debug_info *info;
    struct symbols all, exported; /* `exported` is loaded only where `all` may lack them */
    struct plt_slots plt;
    struct fde_windows windows;
    struct inferred inferred;
    struct file_identity checked; /* when it was last looked at */
    bool wants_lines, is_loaded, refused_debug_file, has_changed;
    char name[MAX_NAME_SIZE];
};

struct native_file *native_file_open(struct object *object, struct debug_search *search, bool lines)
{
    struct native_file *file = calloc(1, sizeof *file);
    if (!file || !(file->code = sections_open(object))) {
        free(file);
        return NULL;
    }
    file->checked = object->identity;
    file->search = search;
    file->wants_lines = lines;
    file->go = go_table_open(object);
    return file;
}

void native_file_close(struct native_file *file)
{
    if (!file)
        return;
    debug_info_close(file->info);
    go_table_close(file->go);
    stubs_free(&file->plt);
    symbols_free(&file->all);
    symbols_free(&file->exported);
    inferred_free(&file->inferred);
    sections_close(file->embedded);
    sections_close(file->debug);
    sections_close(file->code);
    free(file);
}

struct object *native_file_object(const struct native_file *file)
{
    return file->code->object;
}

bool native_file_is_orphan(const struct native_file *file)
{
    return atomic_load(&file->code->object->references) == (file->go ? 2 : 1);
}

uint64_t native_file_resident(const struct native_file *file)
{
    size_t ranges =
        file->all.ranges.capacity + file->exported.ranges.capacity + 2 * file->plt.ranges.capacity;
    return file->code->resident + (file->debug ? file->debug->resident : 0) +
           (file->embedded ? file->embedded->resident : 0) + go_table_resident(file->go) +
           debug_info_resident(file->info) + ranges * sizeof(struct indexed_range);
}

static void load(struct native_file *file)
{
    if (file->is_loaded)
        return;
    file->is_loaded = true;
    struct elf_section *table = sections_find(file->code, ".symtab");
    bool has_info = sections_find(file->code, ".debug_info");
    if (!table || (file->wants_lines && !has_info))
        file->debug = debug_file_find(file->search, file->code, &file->refused_debug_file);
    if (sections_find(file->debug, ".symtab"))
        table = sections_find(file->debug, ".symtab");
    else
        symbols_load(&file->exported, sections_find(file->code, ".dynsym"));
    if (!table && (file->embedded = debug_file_embedded(file->code)))
        table = sections_find(file->embedded, ".symtab");
    symbols_load(&file->all, table);
    if (file->wants_lines)
        file->info = debug_info_open(has_info ? file->code : file->debug, file->code->object, file->search);
}

static bool name_by_go(struct native_file *file, uint64_t address, struct answer *answer)
{
    struct go_function function;
    if (!file->go || !go_table_find(file->go, address, &function))
        return false;
    if (file->wants_lines)
        go_table_frames(file->go, &function, address, &answer->frames);
    answer_name(answer, function.name, function.start);
    return true;
}

static bool find_symbol(struct native_file *file, uint64_t address, struct symbol *symbol)
{
    struct object *object = file->code->object;
    /* MiniDebugInfo leaves out what .dynsym has, so a local alias in it must not come first. */
    struct symbols *first = file->embedded ? &file->exported : &file->all;
    struct symbols *second = file->embedded ? &file->all : &file->exported;
    return symbols_find(first, object, address, symbol) || symbols_find(second, object, address, symbol);
}

static bool name_by_plt(struct native_file *file, uint64_t address, struct answer *answer)
{
    uint64_t start = address;
    struct symbols *symbols = file->all.ranges.count ? &file->all : &file->exported;
    const char *target = stubs_plt_target(&file->plt, file->code, symbols, address, &start);
    if (!target)
        return false;
    snprintf(file->name, sizeof file->name, "%.*s%s", (int)strcspn(target, "@"), target,
             target[0] == '.' ? "" : "@plt");
    answer_name(answer, file->name, start);
    return true;
}

/* The length of a symbol less what a compiler adds for a copy or a piece of a function, as in f.isra.0.cold.
 */
static size_t source_length(const char *symbol)
{
    static const char *const marks[] = {"cold", "part",       "isra",        "constprop", "lto_priv",
                                        "llvm", "localalias", "specialized", "__uniq"};
    for (const char *dot = symbol; (dot = strchr(dot + 1, '.'));) {
        size_t length = strcspn(dot + 1, ".");
        /* Rust's older mangling writes :: as two dots. */
        for (size_t i = 0; dot[-1] != '.' && i < ARRAY_LENGTH(marks); i++)
            if (strlen(marks[i]) == length && strncmp(dot + 1, marks[i], length) == 0)
                return (size_t)(dot - symbol);
    }
    return strlen(symbol);
}

static const char *source_name(struct native_file *file, const char *symbol)
{
    size_t length = source_length(symbol);
    if (!symbol[length] || length >= sizeof file->name)
        return symbol;
    memcpy(file->name, symbol, length);
    file->name[length] = '\0';
    return file->name;
}

static bool is_code(const struct native_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->code->list.count; i++) {
        const struct elf_section *section = &file->code->list.items[i];
        if (section->flags & SHF_EXECINSTR && address - section->address < section->size)
            return true;
    }
    const struct segment *segment = object_segment_at(file->code->object, address);
    return segment && segment->executable;
}

static void leave_unnamed(struct native_file *file, uint64_t address, struct answer *answer)
{
    struct object *object = file->code->object;
    struct fde fde;
    struct symbol symbol;
    if (fde_find_through(&file->windows, object, address, &fde)) {
        answer->start = fde.start;
        fde_free(&fde);
    } else {
        answer->start = inferred_function(&file->inferred, object, fde.start, fde.end, address);
    }
    if (strcmp(object->path, "[vdso]") == 0 &&
        stubs_find_jump_to(&file->exported, object, answer->start, &symbol))
        answer_name(answer, symbol.name, answer->start);
    else if (!is_code(file, address))
        answer->unknown = "not code";
    else if (file->all.ranges.count)
        answer->unknown = "outside every symbol";
    else
        answer->unknown = file->refused_debug_file ? "debug file of another build" : "no symbols";
}

/* `cp` over a program that has exited changes the very file that is held open. `touch` only seems to. */
void native_file_check(struct native_file *file)
{
    const struct object *object = file->code->object;
    struct file_identity now;
    if (!object_identity_now(object, &now) || memcmp(&now, &file->checked, sizeof now) == 0)
        return;
    file->checked = now;
    int fd =
        object->build_id[0] && now.size == object->identity.size ? fcntl(object->fd, F_DUPFD_CLOEXEC, 0) : -1;
    struct object *again = fd < 0 ? NULL : object_from_fd(fd, -1, object->path, NULL);
    file->has_changed |= !again || strcmp(again->build_id, object->build_id) != 0;
    object_unref(again);
}

void native_file_name(struct native_file *file, uint64_t address, struct answer *answer)
{
    if (file->has_changed) {
        answer->unknown = "file changed";
        return;
    }
    if (name_by_go(file, address, answer))
        return;
    load(file);
    struct symbol symbol;
    bool has_symbol = find_symbol(file, address, &symbol);
    if (!has_symbol && name_by_plt(file, address, answer))
        return;
    if (file->info)
        debug_info_find(file->info, address, &answer->frames, &answer->start);
    /* DWARF often has an internal alias, such as __GI___libc_malloc. */
    if (has_symbol)
        answer_name(answer, source_name(file, symbol.name), symbol.start);
    else if (answer->frames.items[0].name)
        answer->unknown = NULL;
    else
        leave_unnamed(file, address, answer);
}

static bool is_called(const char *symbol, const char *name)
{
    size_t length = strlen(name);
    if (strncmp(symbol, name, length) == 0 &&
        (!symbol[length] || symbol[length] == '@' || source_length(symbol) == length))
        return true;
    if (symbol[0] != '_' || (symbol[1] != 'Z' && symbol[1] != 'R'))
        return false;
    struct readable_name readable;
    demangle(symbol, &readable);
    return strcmp(readable.full, name) == 0 || (readable.brief[0] && strcmp(readable.brief, name) == 0);
}

/* A piece of a function, a local symbol or a retired version is taken only for want of a better one. */
static int worth_of(const struct symbol *symbol)
{
    if (symbol->name[source_length(symbol->name)])
        return strstr(symbol->name, ".cold") ? 1 : 2;
    return symbol->binding == STB_LOCAL ? 3 : symbol->is_retired ? 4 : 5;
}

static bool search_symbols(struct symbols *symbols, const char *name, uint64_t *address)
{
    int best = 0;
    struct symbol symbol;
    for (size_t i = 0; i < symbols->ranges.count; i++) {
        if (!symbols_get(symbols, i, &symbol) || !is_called(symbol.name, name))
            continue;
        int worth = worth_of(&symbol);
        if (worth > best) {
            best = worth;
            *address = symbol.start;
        }
    }
    return best;
}

bool native_file_address_of(struct native_file *file, const char *name, uint64_t *address)
{
    if (file->has_changed)
        return false;
    struct go_function function;
    for (uint64_t i = 0; file->go && go_table_get(file->go, i, &function); i++) {
        *address = function.start;
        if (strcmp(function.name, name) == 0)
            return true;
    }
    load(file);
    return search_symbols(&file->all, name, address) || search_symbols(&file->exported, name, address);
}

bool native_file_variable(struct native_file *file, const char *name, struct symbol *found,
                          bool *is_of_thread)
{
    load(file);
    struct elf_section *tables[] = {file->all.table, file->exported.table};
    int best = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(tables) && !file->has_changed; i++) {
        struct symbol symbol;
        bool is_local;
        for (size_t cursor = 0; symbols_next_variable(tables[i], &cursor, &symbol, &is_local);) {
            if (is_called(symbol.name, name) && worth_of(&symbol) > best) {
                best = worth_of(&symbol);
                *found = symbol;
                *is_of_thread = is_local;
            }
        }
    }
    return best;
}

bool native_file_next_symbol(struct native_file *file, size_t *cursor, struct symbol *symbol)
{
    load(file);
    size_t first = file->all.ranges.count;
    while (!file->has_changed && *cursor < first + file->exported.ranges.count) {
        size_t at = (*cursor)++;
        if (at < first ? symbols_get(&file->all, at, symbol)
                       : symbols_get(&file->exported, at - first, symbol))
            return true;
    }
    return false;
}

struct inferred *native_file_inferred(struct native_file *file)
{
    return &file->inferred;
}

struct symbol native_file_symbol(struct native_file *file, uint64_t address)
{
    struct symbol symbol;
    load(file);
    return find_symbol(file, address, &symbol) ? symbol : (struct symbol){0};
}

const char *native_file_import(struct native_file *file, uint64_t address, bool is_slot)
{
    load(file);
    struct symbols *symbols = file->all.ranges.count ? &file->all : &file->exported;
    return is_slot ? stubs_slot_target(&file->plt, file->code, symbols, address)
                   : stubs_plt_target(&file->plt, file->code, symbols, address, &address);
}
