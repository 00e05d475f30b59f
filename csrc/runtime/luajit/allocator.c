#include "runtime/luajit/allocator.h"

#include <elf.h>
#include <stdlib.h>

#include "object/elf/symbols.h"

#define PROLOGUE 32

/* It begins by asking whether its fourth argument, the new size, is zero. */
static bool tests_new_size(const struct object *object, struct code_range function)
{
    uint32_t code[PROLOGUE / 4] = {0};
    object_read(object, function.start, code, function.size < sizeof code ? function.size : sizeof code);
    if (object->machine != EM_AARCH64)
        return memmem(code, sizeof code, "\x48\x85\xc9", 3); /* test rcx, rcx */
    for (size_t i = 0; i < ARRAY_LENGTH(code); i++) {
        if ((code[i] & 0xfe00001f) == 0xb4000003) /* cbz or cbnz x3 */
            return true;
    }
    return false;
}

/* One of the two functions that make a state takes its address. */
uint64_t luajit_find_allocator(struct object *object)
{
    struct sections *file = object->is_64_bit ? sections_open(object) : NULL;
    struct symbols symbols;
    range_list taken = {0};
    bool is_luajit = false;
    symbols_load(&symbols, sections_find(file, ".dynsym"));
    for (size_t i = 0; i < symbols.ranges.count; i++) {
        struct symbol symbol;
        if (!symbols_get(&symbols, i, &symbol))
            continue;
        is_luajit |= strcmp(symbol.name, "luaJIT_setmode") == 0;
        if (strcmp(symbol.name, "lua_newstate") == 0 || strcmp(symbol.name, "luaL_newstate") == 0)
            list_pointers(object, (struct code_range){symbol.start, symbol.size}, &taken);
    }
    uint64_t found = 0;
    for (size_t i = 0; is_luajit && !found && i < taken.count; i++)
        found = tests_new_size(object, taken.items[i]) ? taken.items[i].start : 0;
    free(taken.items);
    symbols_free(&symbols);
    sections_close(file);
    return found;
}
