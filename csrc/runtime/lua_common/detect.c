#include "runtime/lua_common/detect.h"

#include <ctype.h>
#include <stdlib.h>

#include "object/elf/symbols.h"

static bool is_lua_name(const char *name)
{
    return strncmp(name, "lj_", 3) == 0 ||
           (strncmp(name, "lua", 3) == 0 &&
            (name[3] == '_' || (isupper((unsigned char)name[3]) && name[4] == '_')));
}

/* Making a string and making a table have one callee in common: the collector's step. */
static struct code_range common_callee(struct object *object, struct code_range one, struct code_range other)
{
    range_list first = {0}, second = {0};
    struct code_range common = {0, 0};
    list_targets(object, one, true, &first);
    list_targets(object, other, true, &second);
    for (size_t i = 0; i < first.count && !common.size; i++) {
        for (size_t j = 0; j < second.count; j++)
            common = first.items[i].start == second.items[j].start ? first.items[i] : common;
    }
    free(first.items);
    free(second.items);
    return common;
}

static void read_symbols(struct vm_code *vm, struct sections *file)
{
    struct elf_section *table = sections_find(file, ".symtab");
    struct symbols symbols;
    struct code_range step = {0, 0}, new_string = step, new_table = step;
    symbols_load(&symbols, table ? table : sections_find(file, ".dynsym"));
    for (size_t i = 0; i < symbols.ranges.count; i++) {
        struct symbol symbol;
        if (!symbols_get(&symbols, i, &symbol) || !is_lua_name(symbol.name))
            continue;
        struct code_range range = {symbol.start, symbol.size};
        step = strcmp(symbol.name, "luaC_step") == 0 ? range : step;
        new_string = strcmp(symbol.name, "lua_pushlstring") == 0 ? range : new_string;
        new_table = strcmp(symbol.name, "lua_createtable") == 0 ? range : new_table;
        if (!vector_push(&vm->api, range))
            break;
    }
    symbols_free(&symbols);
    if (vm->layout.version == VM_LUAJIT) /* it says itself when it is collecting */
        return;
    step = step.size ? step : common_callee(file->object, new_string, new_table);
    if (step.size && vector_push(&vm->collector, step))
        list_targets(file->object, step, false, &vm->collector);
}

/* lua5.4, luajit-2.1.0, liblua5.3.so.0, liblua5.4-c++.so; but not luatex. */
static bool is_lua_file(const char *name)
{
    name += strncmp(name, "lib", 3) == 0 ? 3 : 0;
    if (strncmp(name, "lua", 3) != 0)
        return false;
    name += strncmp(name, "luajit", 6) == 0 ? 6 : 3;
    return !*name || *name == '.' || isdigit((unsigned char)name[*name == '-']);
}

uint64_t vm_code_sign(struct file_search *search)
{
    return find_text(search, 'c', "annot resume non-suspended coroutine");
}

struct vm_file *vm_code_new(struct file_search *search, struct vm_code found)
{
    struct vm_code *code = malloc(sizeof *code);
    if (!code)
        return NULL;
    *code = found;
    code->is_alone = is_lua_file(search->file->object->name);
    if (!code->file.problem && !code->file.interpreter.size)
        code->file.problem = "interpreter not found";
    if (!code->file.problem)
        read_symbols(code, search->file);
    if (!code->file.problem && code->layout.version != VM_LUAJIT)
        list_targets(search->file->object, code->file.interpreter, true, &code->helpers);
    return &code->file;
}

void vm_code_free(struct vm_file *file)
{
    struct vm_code *vm = (struct vm_code *)file;
    free(vm->collector.items);
    free(vm->helpers.items);
    free(vm->api.items);
    free(vm);
}

static int compare_with_range(const void *address, const void *item)
{
    const struct code_range *range = item;
    uint64_t wanted = *(const uint64_t *)address;
    return wanted < range->start ? -1 : !range_has(*range, wanted);
}

bool vm_code_is_api(const struct vm_code *code, uint64_t address)
{
    return range_has(code->file.interpreter, address) || range_has(code->resume, address) ||
           (code->api.count &&
            bsearch(&address, code->api.items, code->api.count, sizeof *code->api.items, compare_with_range));
}

bool vm_code_is_collector(const struct vm_code *code, uint64_t address)
{
    return any_range_has(&code->collector, address);
}

bool vm_code_is_helper(const struct vm_code *code, uint64_t address)
{
    return any_range_has(&code->helpers, address);
}
