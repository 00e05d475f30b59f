#include "runtime/v8/reading.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"

#define LENGTH 8
#define ITEMS 16
#define FUNCTION_DATA 8
#define LARGEST_BYTES (16 << 20)

int v8_read(struct v8_walk *walk, void *into, size_t size, uint64_t address)
{
    struct v8_reader *reader = (struct v8_reader *)walk;
    ssize_t got = reader_read(reader->reader, address, into, size);
    if (got == (ssize_t)size)
        return 0;
    reader->error = got < 0 ? errno : EFAULT;
    memset(into, 0, size);
    return -1;
}

/* A copy may begin at the stack pointer, so what lies below that is taken for zeros. */
static int v8_read_stack(struct v8_walk *walk, __u64 *into, size_t size, uint64_t address)
{
    struct stack_copy *stack = ((struct v8_reader *)walk)->stack;
    for (size_t i = 0; stack && i < size / 8; i++) {
        if (stack_copy_read(stack, address + 8 * i, &into[i]))
            into[i] = 0;
    }
    return stack ? 0 : v8_read(walk, into, size, address);
}

#define V8_FUNCTION static
#include "bpf/runtime/v8/walk.h"

static void turn_to(struct v8_reader *reader, struct reader *memory, const struct vm_place *place,
                    const struct vm_settings *settings)
{
    uint64_t number = (uint64_t)memory->pid << 32 | place->number;
    if (number != reader->walk.number) {
        memset(reader->maps, 0, sizeof reader->maps);
        reader->walk.shared_map = 0;
    }
    reader->reader = memory;
    reader->error = 0;
    reader->walk.number = number;
    memcpy(&reader->walk.layout, settings, sizeof reader->walk.layout);
}

void v8_turn_to(struct v8_reader *reader, struct vm *vm)
{
    turn_to(reader, &vm->process->reader, &vm->place, &vm->settings);
    reader->constants = &v8_build_of(vm)->constants;
}

struct vm_section v8_walk_thread(struct v8_reader *reader, const struct vm_place *place,
                                 const struct vm_settings *settings, const struct thread_view *thread)
{
    struct v8_walk *walk = &reader->walk;
    turn_to(reader, thread->reader, place, settings);
    reader->stack = thread->stack;
    walk->now = clock_ns(CLOCK_MONOTONIC);
    v8_begin(walk, thread->regs);
    for (size_t i = 0; i + 1 < thread->count; i++) {
        walk->pc = thread->frames[i] + (i > 0);
        walk->sp = thread->stack_pointers[i];
        walk->fp = thread->stack_pointers[i + 1] - 16;
        walk->frame = (__u32)i;
        if (v8_add_frame(walk))
            break;
    }
    return (struct vm_section){&walk->leaf.top, V8_LEAF_WORDS + (size_t)walk->count * V8_ENTRY_WORDS};
}

uint64_t v8_word(struct v8_reader *reader, uint64_t object, int64_t offset)
{
    return v8_is_object(object) ? v8_load(&reader->walk, object - 1 + (uint64_t)offset, 8) : 0;
}

uint64_t v8_item(struct v8_reader *reader, uint64_t array, int64_t index)
{
    return index >= 0 && index < v8_small(v8_word(reader, array, LENGTH))
               ? v8_word(reader, array, ITEMS + 8 * index)
               : 0;
}

/* The maps of the objects that are asked about are made as the VM starts, and stay. */
int32_t v8_type(struct v8_reader *reader, uint64_t object)
{
    uint64_t map = v8_word(reader, object, 0);
    if (!v8_is_object(map)) {
        reader->is_shaken |= v8_is_object(object);
        return V8_ABSENT;
    }
    struct v8_map *known = &reader->maps[v8_mix(0, map) % ARRAY_LENGTH(reader->maps)];
    uint16_t type;
    if (known->address != map &&
        !v8_read(&reader->walk, &type, sizeof type, map - 1 + reader->walk.layout.map_type))
        *known = (struct v8_map){map, type};
    return known->address == map ? known->type : V8_ABSENT;
}

bool v8_identity(struct v8_reader *reader, uint64_t shared, uint32_t *identity)
{
    bool is_one = v8_identify(&reader->walk, shared) && v8_is_object(v8_field(&reader->walk, 0));
    *identity = reader->walk.identity;
    return is_one;
}

uint16_t v8_code_print(struct v8_reader *reader, uint64_t pc)
{
    return v8_print(&reader->walk, pc);
}

uint8_t *v8_bytes(struct v8_reader *reader, uint64_t array, size_t *size)
{
    int32_t type = v8_type(reader, array);
    *size = (uint32_t)v8_small(v8_word(reader, array, LENGTH));
    bool is_one =
        type >= 0 && (type == reader->constants->bytes_type || type == reader->constants->trusted_bytes_type);
    uint8_t *bytes = is_one && *size <= LARGEST_BYTES ? malloc(*size + 1) : NULL;
    if (bytes && !v8_read(&reader->walk, bytes, *size, array - 1 + ITEMS))
        return bytes;
    free(bytes);
    *size = 0;
    return NULL;
}

/* Baseline code takes the bytecode's place, and leads to it. */
uint64_t v8_bytecode(struct v8_reader *reader, uint64_t shared)
{
    uint64_t data = v8_word(reader, shared, FUNCTION_DATA);
    if (v8_type(reader, data) == reader->constants->code_type)
        data = v8_word(reader, data, reader->constants->code_details);
    return v8_type(reader, data) == reader->constants->bytecode_type ? data : 0;
}
