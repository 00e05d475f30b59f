#include "runtime/luajit/details.h"

#include <math.h>
#include <stdlib.h>

#include "base/cursor.h"
#include "base/hash.h"
#include "runtime/luajit/layouts.h"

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

/* They lie above the other constants. Some builds keep whole ones as integers, under a tag. */
static void read_numbers(struct prototype *prototype, struct vm_memory *memory)
{
    const __typeof__(memory->walk.info.layout.prototype) *at = &memory->walk.info.layout.prototype;
    size_t count = vm_memory_int(memory, at->number_count);
    count = count <= UINT8_MAX ? count : UINT8_MAX + 1; /* those that an operand can name */
    double *numbers = vm_memory_copy(memory, vm_memory_word(memory, at->constants.items), 8 * count);
    for (size_t i = 0; numbers && i < count; i++)
        numbers[i] = isnan(numbers[i]) ? (int32_t)vm_int((const uint8_t *)&numbers[i], 0) : numbers[i];
    prototype->numbers.items = numbers;
    prototype->numbers.count = numbers ? count : 0;
}

/* The VM rewrites loops, and the calls and returns that traces start at. */
static void hash_code(struct prototype *prototype)
{
    static const char rewritten[] = {CODE_CALLS,   CODE_RETURNS,  CODE_JUMPS,      CODE_ENTERS_LOOP,
                                     CODE_REPEATS, CODE_ITERATES, CODE_MARKS_LOOP, '\0'};
    for (size_t pc = 1; pc < prototype->size; pc++) {
        uint32_t opcode = prototype->code[pc] & JIT_OPCODE_BITS;
        if (opcode < MAX_ROLES && !strchr(rewritten, luajit_roles()->bytecode[opcode]))
            prototype->code_hash = hash_mix(prototype->code_hash, prototype->code[pc]);
    }
    for (size_t i = 0; i < prototype->numbers.count; i++)
        prototype->code_hash = hash_bytes(prototype->code_hash, &prototype->numbers.items[i], sizeof(double));
}

/* Lines, the names of upvalues and those of locals follow each other at the end of the prototype. */
void luajit_read_details(struct prototype *prototype, struct vm_memory *memory)
{
    const __typeof__(memory->walk.info.layout.prototype) *at = &memory->walk.info.layout.prototype;
    size_t count = vm_memory_int(memory, at->constants.count);
    count = count < MAX_NAMES ? count : MAX_NAMES;
    size_t stride = at->constants.stride;
    uint8_t *items =
        vm_memory_copy(memory, vm_memory_word(memory, at->constants.items) - stride * count, stride * count);
    for (size_t i = count; items && i-- > 0 && vector_reserve(&prototype->constants, count);)
        prototype->constants.items[prototype->constants.count++] =
            prototype_read_name(prototype, memory, items + stride * i);
    free(items);
    read_numbers(prototype, memory);
    hash_code(prototype);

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

bool luajit_upvalue(struct vm_memory *memory, uint64_t closure, uint32_t index, struct vm_entry *function)
{
    const struct vm_layout *layout = &memory->walk.info.layout;
    const struct trace_layout *at = luajit_trace_layout(layout);
    size_t size = layout->prototype.constants.stride;
    uint64_t upvalue = 0, slot = 0, value;
    if (!vm_memory_read(memory, &upvalue, size, closure + at->upvalues + size * index) ||
        !vm_memory_read(memory, &slot, size, upvalue + at->upvalue) ||
        !vm_memory_read(memory, &value, 8, slot))
        return false;
    return ~value >> (layout->high_bits ? 32 : JIT_POINTER_BITS) == JIT_FUNCTION &&
           vm_memory_closure(memory, value & JIT_POINTER_MASK & ~layout->high_bits, function);
}

uint64_t luajit_constant(struct vm_memory *memory, const struct vm_entry *function, uint32_t index)
{
    const struct vm_array *at = &memory->walk.info.layout.prototype.constants;
    uint64_t address = 0;
    if (vm_memory_prototype(memory, function) && index < vm_memory_int(memory, at->count))
        vm_memory_read(memory, &address, at->stride,
                       vm_memory_word(memory, at->items) - at->stride * (index + 1ULL));
    return address;
}

bool luajit_look_up(struct vm_memory *memory, const struct vm_entry *caller, struct call_name name,
                    struct vm_entry *function)
{
    if (name.source == FROM_DEFINITION)
        return vm_memory_identify(memory, luajit_constant(memory, caller, name.index), function);
    return name.source == FROM_UPVALUE && caller->value &&
           luajit_upvalue(memory, caller->value, name.index, function);
}
