#include "runtime/python/natives.h"

#include <stdlib.h>

#include "object/elf/symbols.h"
#include "runtime/python/methods.h"

#define ROLE_SHIFT 56

/* Stripped or not, these functions are known by their messages. */
static const struct {
    const char *text;
    enum native_role role;
} signs[] = {
    {"PyCOND_WAIT(gil->cond) failed", ROLE_GIL},
    {"PyCOND_WAIT(gil->switch_cond) failed", ROLE_GIL},
    {"gc: collecting generation %d...", ROLE_COLLECTOR},
    {"Exception ignored in tp_clear of %s", ROLE_COLLECTOR},
};

struct natives {
    uint64_t texts[ARRAY_LENGTH(signs)];
    struct table methods, public;      /* by where they start */
    struct table by_start, by_address; /* 1 + the role, above the name */
};

static void list_public(struct sections *file, struct table *public)
{
    struct symbols symbols;
    struct symbol symbol;
    struct elf_section *all = sections_find(file, ".symtab");
    symbols_load(&symbols, all ? all : sections_find(file, ".dynsym"));
    for (size_t i = 0; i < symbols.ranges.count; i++) {
        if (symbols_get(&symbols, i, &symbol) && strncmp(symbol.name + (*symbol.name == '_'), "Py", 2) == 0)
            table_put(public, symbol.start, 1);
    }
    symbols_free(&symbols);
}

static struct natives *read_natives(struct object *object)
{
    struct natives *natives = calloc(1, sizeof *natives);
    struct sections *file = natives ? sections_open(object) : NULL;
    struct file_search search = {file, sections_find(file, ".rodata"), NULL, {0}};
    if (natives && search.texts) {
        for (size_t i = 0; i < ARRAY_LENGTH(signs); i++)
            natives->texts[i] = find_text(&search, *signs[i].text, signs[i].text + 1);
        py_methods_read(file, &natives->methods);
        list_public(file, &natives->public);
    }
    if (file)
        sections_close(file);
    return natives;
}

static enum native_role role_by_signs(const struct natives *natives, struct object *object,
                                      struct code_range function)
{
    enum native_role role = ROLE_NONE;
    range_list parts = {0};
    if (vector_push(&parts, function))
        list_parts(object, function, &parts);
    for (size_t i = 0; i < parts.count * ARRAY_LENGTH(signs) && !role; i++) {
        size_t sign = i % ARRAY_LENGTH(signs);
        if (function_uses(object, parts.items[i / ARRAY_LENGTH(signs)], natives->texts[sign]))
            role = signs[sign].role;
    }
    free(parts.items);
    return role;
}

static struct native_function examine(const struct py_build *build, struct object *object,
                                      struct code_range code)
{
    const struct natives *natives = build->natives;
    struct code_range function = find_owner(object, code);
    if (range_has(build->file.interpreter, function.start))
        return (struct native_function){ROLE_INTERPRETER, NULL};
    const char *name = table_pointer(table_get(&natives->methods, function.start));
    if (name && *name)
        return (struct native_function){ROLE_BUILT_IN, name};
    enum native_role role = role_by_signs(natives, object, function);
    return (struct native_function){role                                          ? role
                                    : table_get(&natives->public, function.start) ? ROLE_PUBLIC
                                                                                  : ROLE_NONE,
                                    NULL};
}

struct native_function natives_find(struct vm *vm, uint64_t address)
{
    struct py_build *build = py_build_of(vm);
    struct object *object = vm->image->rules.object;
    if (range_has(build->file.interpreter, address))
        return (struct native_function){ROLE_INTERPRETER, NULL};
    if (!build->natives && !(build->natives = read_natives(object)))
        return (struct native_function){ROLE_NONE, NULL};
    uint64_t packed = table_get(&build->natives->by_address, address);
    if (!packed) {
        struct code_range code = function_at(object, address);
        if (!(packed = table_get(&build->natives->by_start, code.start))) {
            struct native_function function = examine(build, object, code);
            packed = (function.role + 1ULL) << ROLE_SHIFT | (uintptr_t)function.name;
            table_put(&build->natives->by_start, code.start, packed);
        }
        table_put(&build->natives->by_address, address, packed);
    }
    return (struct native_function){(enum native_role)((packed >> ROLE_SHIFT) - 1),
                                    table_pointer(packed << 8 >> 8)};
}

void natives_free(struct natives *natives)
{
    if (!natives)
        return;
    py_methods_free(&natives->methods);
    table_clear(&natives->public);
    table_clear(&natives->by_start);
    table_clear(&natives->by_address);
    free(natives);
}
