#include "runtime/lua/details.h"

#include <stdlib.h>

#include "base/hash.h"
#include "runtime/lua/layouts.h"

/* The first `most` items of one of the latest prototype's arrays. The count is 0 if they cannot be read. */
static uint8_t *read_array(struct vm_memory *memory, struct vm_array array, size_t most, size_t *count)
{
    *count = array.stride ? vm_memory_int(memory, array.count) : 0;
    *count = *count < most ? *count : most;
    uint8_t *items = vm_memory_copy(memory, vm_memory_word(memory, array.items), *count * array.stride);
    *count = items ? *count : 0;
    return items;
}

static void read_names(struct prototype *prototype, struct vm_memory *memory)
{
    const __typeof__(memory->walk.info.layout.prototype) *at = &memory->walk.info.layout.prototype;
    size_t count;
    uint8_t *items = read_array(memory, at->constants, MAX_NAMES, &count);
    for (size_t i = 0; i < count && vector_reserve(&prototype->constants, count); i++) {
        const uint8_t *value = items + i * at->constants.stride;
        if ((value[PUC_VALUE_TAG] & PUC_TYPE_BITS) == PUC_NUMBER)
            prototype->code_hash = hash_mix(prototype->code_hash, vm_word(value, 0));
        prototype->constants.items[prototype->constants.count++] =
            (value[PUC_VALUE_TAG] & PUC_TYPE_BITS) == VM_STRING_TAG
                ? prototype_read_name(prototype, memory, value)
                : NULL;
    }
    free(items);
    items = read_array(memory, at->upvalues, MAX_NAMES, &count);
    for (size_t i = 0; i < count && vector_reserve(&prototype->upvalues, count); i++)
        prototype->upvalues.items[prototype->upvalues.count++] =
            prototype_read_name(prototype, memory, items + i * at->upvalues.stride);
    free(items);
    items = read_array(memory, at->locals, MAX_NAMES, &count);
    for (size_t i = 0; i < count && vector_reserve(&prototype->locals, count); i++) {
        const uint8_t *item = items + i * at->locals.stride;
        struct local *local = &prototype->locals.items[prototype->locals.count++];
        local->name = prototype_read_name(prototype, memory, item);
        memcpy(&local->start, item + PUC_LOCAL_START, 4);
        memcpy(&local->end, item + PUC_LOCAL_END, 4);
    }
    free(items);
}

/* Lua 5.4 keeps the step from each line to the next, and now and then a mark with a whole line number. */
static void read_lines(struct prototype *prototype, struct vm_memory *memory)
{
    const __typeof__(memory->walk.info.layout.prototype) *at = &memory->walk.info.layout.prototype;
    size_t count, mark_count;
    uint8_t *lines = read_array(memory, at->lines, prototype->size, &count);
    uint8_t *marks = read_array(memory, at->line_marks, prototype->size, &mark_count);
    uint32_t line = prototype->first_line;
    for (size_t pc = 0, mark = 0; pc < count; pc++) {
        if (at->lines.stride > 1)
            memcpy(&line, lines + 4 * pc, 4);
        else if ((int8_t)lines[pc] != PUC_LINE_IS_MARKED)
            line += (uint32_t)(int8_t)lines[pc];
        else if (mark < mark_count)
            memcpy(&line, marks + at->line_marks.stride * mark++ + PUC_MARKED_LINE, 4);
        prototype->lines[pc] = line;
    }
    free(lines);
    free(marks);
}

void puc_read_details(struct prototype *prototype, struct vm_memory *memory)
{
    prototype->code_hash = hash_bytes(0, prototype->code, sizeof *prototype->code * prototype->size);
    read_names(prototype, memory);
    read_lines(prototype, memory);
}

bool puc_look_up(struct vm_memory *memory, const struct vm_entry *caller, struct call_name name,
                 struct vm_entry *function)
{
    const struct heap_layout *at = puc_heap_layout(&memory->walk.info.layout, 0);
    uint64_t address, index = name.index;
    if (name.source == FROM_DEFINITION)
        return vm_memory_prototype(memory, caller) && index < vm_memory_int(memory, at->children.count) &&
               vm_memory_read(memory, &address, 8, vm_memory_word(memory, at->children.items) + 8 * index) &&
               vm_memory_identify(memory, address, function);
    return name.source == FROM_UPVALUE &&
           vm_memory_read(memory, &address, 8, caller->value + at->closure.upvalues + 8 * index) &&
           vm_memory_read(memory, &address, 8, address + at->upvalue.value) &&
           vm_memory_read(memory, &address, 8, address) && vm_memory_closure(memory, address, function);
}
