#include "runtime/memory.h"

#include <errno.h>
#include <stdlib.h>

#include "base/table.h"

/* Returns how many bytes there were. */
static size_t read_some(struct vm_memory *memory, void *into, size_t size, uint64_t address)
{
    const struct stack_part *image = memory->image;
    if (image) {
        uint64_t offset = address - image->address;
        if (offset >= image->size)
            return 0;
        size = size < image->size - offset ? size : image->size - offset;
        memcpy(into, image->bytes + offset, size);
        return size;
    }
    ssize_t got = reader_read(memory->reader, address, into, size);
    if (got < 0)
        memory->error = errno;
    return got < 0 ? 0 : (size_t)got;
}

bool vm_memory_read(struct vm_memory *memory, void *into, size_t size, uint64_t address)
{
    return !size || read_some(memory, into, size, address) == size;
}

/* It reads across objects' bounds on purpose, which a sanitizer would report. */
__attribute__((no_sanitize("address", "thread"))) static bool read_live(struct live_range range, void *into,
                                                                        size_t size, uint64_t address)
{
    if (address < range.start || address > range.end || size > range.end - address)
        return false;
    const volatile uint8_t *from = table_pointer(address);
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)into)[i] = from[i];
    return true;
}

/* A running coroutine's objects stay mapped. What a mere guess points to may be unmapped by another thread.
 */
static int vm_read(struct vm_walk *walk, void *into, size_t size, uint64_t address)
{
    struct vm_memory *memory = (struct vm_memory *)walk;
    return !(walk->state && read_live(memory->own_heap, into, size, address)) &&
           !vm_memory_read(memory, into, size, address);
}

/* What the copy lacks reads as zeros. */
static int vm_read_stack(struct vm_walk *walk, void *into, size_t size, uint64_t address)
{
    struct vm_memory *memory = (struct vm_memory *)walk;
    size_t missing = 0;
    if (!memory->stack)
        return !read_live(memory->own_stack, into, size, address) && vm_read(walk, into, size, address);
    memset(into, 0, size);
    for (size_t at = 0; at < size; at += 8)
        missing += stack_copy_read(memory->stack, address + at, (uint8_t *)into + at) ? 8 : 0;
    return missing == size;
}

#define VM_FUNCTION static
#include "vm_walk.h"

void vm_memory_use(struct vm_memory *memory, struct reader *reader, const struct vm_info *info)
{
    memory->reader = reader;
    memory->error = 0;
    memory->walk.info = *info;
}

void *vm_memory_copy(struct vm_memory *memory, uint64_t address, size_t size)
{
    void *copy = calloc(1, size + 1);
    if (copy && vm_memory_read(memory, copy, size, address))
        return copy;
    free(copy);
    return NULL;
}

bool vm_memory_string(struct vm_memory *memory, uint64_t address, char text[MAX_VM_TEXT])
{
    const struct vm_layout *layout = &memory->walk.info.layout;
    uint8_t bytes[VM_STRING_TEXT + MAX_VM_TEXT];
    size_t got = read_some(memory, bytes, sizeof bytes, address);
    if (got < VM_STRING_TEXT || (bytes[layout->tag] & 0xef) != VM_STRING_TAG)
        return false;
    size_t length = vm_string_length(layout, bytes);
    length = length < MAX_VM_TEXT ? length : MAX_VM_TEXT - 1;
    if (got < VM_STRING_TEXT + length)
        return false;
    memcpy(text, bytes + VM_STRING_TEXT, length);
    text[length] = '\0';
    return true;
}

static void forget_prototype(struct vm_walk *walk)
{
    walk->prototype = walk->source = walk->source_hash = 0;
    walk->is_thorough = 1;
}

static bool is_same(struct vm_identity seen, struct vm_identity now)
{
    return seen.shape == now.shape && (!seen.names || seen.names == now.names);
}

bool vm_memory_prototype(struct vm_memory *memory, const struct vm_entry *entry)
{
    forget_prototype(&memory->walk);
    return vm_identify(&memory->walk, entry->body) && is_same(entry->identity, memory->walk.identity);
}

bool vm_memory_has_function(struct vm_memory *memory, const struct vm_entry *entry)
{
    const struct vm_entry *now = &memory->walk.entry;
    forget_prototype(&memory->walk);
    return entry->value == entry->body ||
           (vm_read_closure(&memory->walk, entry->value) && now->body == entry->body &&
            is_same(entry->identity, now->identity));
}

void vm_memory_walk(struct vm_memory *memory, const struct walked_stack *native)
{
    struct vm_walk *walk = &memory->walk;
    const __u64 *sp = native->stack_pointers;
    memory->stack = native->stack;
    vm_begin(walk, native->regs, 0);
    for (size_t i = 0; i < native->count; i++) {
        if (native->frames[i] - walk->info.interpreter < walk->info.interpreter_size)
            vm_add_frame(walk, sp[i], i + 1 < native->count ? sp[i + 1] : 0);
    }
    if (!native->count)
        vm_add_rest(walk, native->regs[UW_SP]);
    for (int i = 0; i < VM_MAX_STEPS && !vm_step(walk); i++)
        continue;
}

uint64_t vm_memory_word(const struct vm_memory *memory, uint8_t offset)
{
    return vm_word(memory->walk.fields, offset);
}

uint32_t vm_memory_int(const struct vm_memory *memory, uint8_t offset)
{
    return vm_int(memory->walk.fields, offset);
}
