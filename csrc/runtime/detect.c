#include "runtime/detect.h"

#include <ctype.h>
#include <elf.h>
#include <stdlib.h>

#include "object/elf/fde.h"
#include "object/elf/symbols.h"

#define SMALLEST_INTERPRETER 3000
#define SMALLEST_LUAJIT_INTERPRETER (8 << 10)
#define MAX_SEARCHED_SIZE (512 << 20)

/* The first version whose text is there is the one. Their texts are split, so that this file has none. */
static const struct signature {
    enum vm_version version;
    char first;
    const char *rest, *problem;
} signatures[] = {
    {VM_LUAJIT, 'L', "uaJIT 2.1.", NULL},
    {VM_NONE, 'L', "uaJIT 2.0.", "LuaJIT 2.0 is not supported"},
    {VM_NONE, '$', "LuaVersion: Lua 5.5", "Lua 5.5 is not supported"},
    {VM_LUA54, '\'', "for' step is zero", NULL},
    {VM_LUA53, 'a', "ttempt to perform 'n%%0'", NULL},
    {VM_NONE, 'n', "o visible label", "Lua 5.2 is not supported"},
    {VM_LUA51, '\'', "for' initial value must be a number", NULL},
};

/* Its check of a numeric loop is in the interpreter, or in a helper that only the interpreter calls. */
static struct code_range find_interpreter(const struct elf_section *texts, const struct elf_section *code)
{
    uint64_t text = find_text(texts, '\'', "for' step is zero");
    text = text ? text : find_text(texts, '\'', "for' initial value must be a number");
    struct code_range function = text ? find_user(code, text) : (struct code_range){0, 0};
    for (int i = 0; i < 2 && function.size && function.size < SMALLEST_INTERPRETER; i++)
        function = find_caller(code, function);
    return function.size < SMALLEST_INTERPRETER ? (struct code_range){0, 0} : function;
}

/* LuaJIT's is written in assembly, with one unwind rule from its first byte to its last. */
static struct code_range find_luajit_interpreter(const struct elf_section *code)
{
    static const uint8_t x86[] = {0x86, 0x02, 0x83, 0x03, 0x8f, 0x04, 0x8e, 0x05},
                         arm64[] = {0x9e, 0x01, 0x9d, 0x02};
    struct object *object = code->file->object;
    bool is_arm = object->machine == EM_AARCH64;
    for (uint64_t at = 0; at < code->size; at += SMALLEST_LUAJIT_INTERPRETER) {
        struct fde fde;
        if (!fde_find(object, code->address + at, &fde))
            continue;
        size_t size = (size_t)(fde.program.end - fde.program.at);
        bool found = fde.end - fde.start >= SMALLEST_LUAJIT_INTERPRETER && size >= 10 &&
                     (is_arm ? memmem(fde.program.at, 7, arm64, sizeof arm64) && fde.program.at[0] >> 6 != 1
                             : memcmp(fde.program.at + 2, x86, sizeof x86) == 0);
        struct code_range range = {fde.start, fde.end - fde.start};
        fde_free(&fde);
        if (found)
            return range;
    }
    return (struct code_range){0, 0};
}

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
    if (vm->version == VM_LUAJIT) /* it says itself when it is collecting */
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

static void describe(struct vm_code *vm, struct elf_section *texts, struct elf_section *code,
                     uint64_t resume_text)
{
    vm->problem = "unknown version of Lua";
    for (size_t i = 0; i < ARRAY_LENGTH(signatures); i++) {
        if (find_text(texts, signatures[i].first, signatures[i].rest)) {
            vm->version = signatures[i].version;
            vm->problem = signatures[i].problem;
            break;
        }
    }
    vm->is_alone = is_lua_file(code->file->object->name);
    if (vm->version == VM_LUAJIT) {
        vm->interpreter = find_luajit_interpreter(code);
    } else {
        vm->interpreter = find_interpreter(texts, code);
        vm->resume = find_user(code, resume_text);
    }
    if (vm->version && !vm->interpreter.size) {
        vm->version = VM_NONE;
        vm->problem = "interpreter not found";
    }
    if (vm->version)
        read_symbols(vm, code->file);
}

struct vm_code *vm_code_find(struct object *object)
{
    struct sections *file = object->is_64_bit && !object->is_vdso ? sections_open(object) : NULL;
    struct elf_section *texts = sections_find(file, ".rodata"), *code = sections_find(file, ".text");
    struct vm_code *vm = NULL;
    if (texts && code && texts->size < MAX_SEARCHED_SIZE && code->size < MAX_SEARCHED_SIZE) {
        uint64_t resume_text = find_text(texts, 'c', "annot resume non-suspended coroutine");
        if (resume_text && (vm = calloc(1, sizeof *vm)))
            describe(vm, texts, code, resume_text);
    }
    if (file)
        sections_close(file);
    return vm;
}

void vm_code_free(void *code)
{
    struct vm_code *vm = code;
    free(vm->collector.items);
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
    return range_has(code->interpreter, address) || range_has(code->resume, address) ||
           (code->api.count &&
            bsearch(&address, code->api.items, code->api.count, sizeof *code->api.items, compare_with_range));
}

bool vm_code_is_collector(const struct vm_code *code, uint64_t address)
{
    for (size_t i = 0; i < code->collector.count; i++) {
        if (range_has(code->collector.items[i], address))
            return true;
    }
    return false;
}
