#include "runtime/lua_common/memory.h"

#include <errno.h>
#include <stdlib.h>

/* Returns how many bytes there were. */
static size_t read_some(struct vm_memory *memory, void *into, size_t size, uint64_t address)
{
    ssize_t got = reader_read(memory->reader, address, into, size);
    if (got < 0)
        memory->error = errno;
    return got < 0 ? 0 : (size_t)got;
}

bool vm_memory_read(struct vm_memory *memory, void *into, size_t size, uint64_t address)
{
    return !size || read_some(memory, into, size, address) == size;
}

void vm_memory_use(struct vm_memory *memory, const struct dialect *dialect, struct reader *reader,
                   const struct vm_place *place, const struct vm_settings *settings)
{
    memory->dialect = dialect;
    memory->reader = reader;
    memory->error = 0;
    memory->walk.info.interpreter = place->interpreter;
    memory->walk.info.interpreter_size = place->interpreter_size;
    memcpy(&memory->walk.info.layout, settings, sizeof memory->walk.info.layout);
}

void *vm_memory_copy(struct vm_memory *memory, uint64_t address, size_t size)
{
    void *copy = calloc(1, size + 1);
    if (copy && vm_memory_read(memory, copy, size, address))
        return copy;
    free(copy);
    return NULL;
}

bool vm_memory_text(struct vm_memory *memory, uint64_t string, struct address_range *text)
{
    const struct vm_layout *layout = &memory->walk.info.layout;
    uint8_t header[sizeof memory->walk.object];
    if (!vm_memory_read(memory, header, layout->string.text, string))
        return false;
    bool is_long = layout->version != VM_LUAJIT && header[layout->tag] == PUC_LONG_STRING;
    text->start = string + layout->string.text;
    if (is_long && layout->string.is_long_apart && !vm_memory_read(memory, &text->start, 8, text->start))
        return false;
    text->end = text->start + vm_string_length(layout, header);
    return is_long || header[layout->tag] == VM_STRING_TAG;
}

bool vm_memory_string(struct vm_memory *memory, uint64_t address, char text[MAX_VM_TEXT])
{
    struct address_range whole;
    if (!vm_memory_text(memory, address, &whole))
        return false;
    size_t length = whole.end - whole.start < MAX_VM_TEXT ? whole.end - whole.start : MAX_VM_TEXT - 1;
    text[length] = '\0';
    return vm_memory_read(memory, text, length, whole.start);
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

bool vm_memory_identify(struct vm_memory *memory, uint64_t prototype, struct vm_entry *entry)
{
    forget_prototype(&memory->walk);
    bool is_one = memory->dialect->identify(&memory->walk, prototype);
    *entry = (struct vm_entry){
        .body = prototype, .identity = memory->walk.identity, .pc = VM_NO_PC, .kind = VM_LUA};
    return is_one;
}

bool vm_memory_closure(struct vm_memory *memory, uint64_t closure, struct vm_entry *entry)
{
    forget_prototype(&memory->walk);
    bool is_one = memory->dialect->read_closure(&memory->walk, closure);
    *entry = memory->walk.entry;
    return is_one;
}

bool vm_memory_prototype(struct vm_memory *memory, const struct vm_entry *entry)
{
    struct vm_entry now;
    return vm_memory_identify(memory, entry->body, &now) && is_same(entry->identity, now.identity);
}

bool vm_memory_has_function(struct vm_memory *memory, const struct vm_entry *entry)
{
    struct vm_entry now;
    return entry->value == entry->body || (vm_memory_closure(memory, entry->value, &now) &&
                                           now.body == entry->body && is_same(entry->identity, now.identity));
}

struct vm_section vm_memory_section(const struct vm_memory *memory)
{
    return (struct vm_section){(const __u64 *)memory->walk.entries,
                               memory->walk.count * sizeof(struct vm_entry) / 8};
}

uint64_t vm_memory_word(const struct vm_memory *memory, uint8_t offset)
{
    return vm_reference(&memory->walk.info.layout, memory->walk.fields, offset);
}

uint32_t vm_memory_int(const struct vm_memory *memory, uint8_t offset)
{
    return vm_int(memory->walk.fields, offset);
}
