#include "runtime/luajit/details.h"

#include <stdlib.h>

#include "base/cursor.h"

static const char *take_text(struct cursor *in)
{
    const char *text = (const char *)in->at;
    cursor_take(in, in->failed ? 1 : strnlen(text, (size_t)(in->end - in->at)) + 1);
    return in->failed ? "" : text;
}

static void read_variables(struct prototype *prototype, struct cursor in, size_t upvalues)
{
    static const char *const hidden[] = {
        NULL, "(for index)", "(for limit)", "(for step)", "(for generator)", "(for state)", "(for control)"};
    _Static_assert(ARRAY_LENGTH(hidden) == JIT_HIDDEN_LOCALS, "each has a name");
    for (size_t i = 0; i < upvalues && vector_reserve(&prototype->upvalues, upvalues); i++)
        prototype->upvalues.items[prototype->upvalues.count++] =
            prototype_keep_text(prototype, take_text(&in));
    uint32_t start = 0;
    while (!in.failed && in.at < in.end && *in.at && prototype->locals.count < MAX_NAMES &&
           vector_reserve(&prototype->locals, prototype->locals.count + 1)) {
        const char *name = *in.at < JIT_HIDDEN_LOCALS ? hidden[*in.at++] : take_text(&in);
        start += (uint32_t)cursor_uleb(&in);
        prototype->locals.items[prototype->locals.count++] =
            (struct local){prototype_keep_text(prototype, name), start, start + (uint32_t)cursor_uleb(&in)};
    }
}

/* Lines, the names of upvalues and those of locals follow each other at the end of the prototype. */
void luajit_read_details(struct prototype *prototype, struct vm_memory *memory)
{
    const __typeof__(memory->walk.info.layout.prototype) *at = &memory->walk.info.layout.prototype;
    size_t count = vm_memory_int(memory, at->constants.count);
    count = count < MAX_NAMES ? count : MAX_NAMES;
    uint8_t *items =
        vm_memory_copy(memory, vm_memory_word(memory, at->constants.items) - 8 * count, 8 * count);
    for (size_t i = count; items && i-- > 0 && vector_reserve(&prototype->constants, count);)
        prototype->constants.items[prototype->constants.count++] =
            prototype_read_name(prototype, memory, items + 8 * i);
    free(items);

    uint64_t start = vm_memory_word(memory, at->lines.items);
    uint64_t size = prototype->address + vm_memory_int(memory, at->locals.count) - start;
    uint32_t line_count = vm_memory_int(memory, at->lines.count);
    prototype->is_main &= line_count != 0;
    prototype->is_built_in = prototype->first_line == UINT32_MAX;
    if (!start || size > 8ULL * MAX_PROTOTYPE_ITEMS || !(items = vm_memory_copy(memory, start, size)))
        return;
    struct cursor in = cursor_over(items, size);
    prototype->lines[0] = prototype->first_line;
    for (size_t pc = 1; pc < prototype->size; pc++)
        prototype->lines[pc] =
            prototype->first_line + (uint32_t)cursor_unsigned(&in, line_count < 256     ? 1
                                                                   : line_count < 65536 ? 2
                                                                                        : 4);
    read_variables(prototype, in, vm_memory_int(memory, at->upvalues.count) & 0xff);
    free(items);
}
