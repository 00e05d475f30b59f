#include "runtime/lua_common/prototype.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"

#define SHOWN_SOURCE 45
#define HASHED_SOURCE (64 << 10)
#define MAX_NEIGHBOURS 64
#define FINGERPRINTS ((1U << 30) - 1)

/* Of the whole text, or as much of its start and its end as is worth reading. */
static uint32_t hash_source(struct vm_memory *memory, uint64_t string)
{
    struct address_range text = {0, 0};
    vm_memory_text(memory, string, &text);
    size_t length = text.end - text.start, size = length < HASHED_SOURCE ? length : HASHED_SOURCE;
    uint64_t hash = length;
    for (int part = 0; part <= (size < length); part++) {
        char *bytes = vm_memory_copy(memory, part ? text.end - size : text.start, size);
        hash = bytes ? hash_bytes(hash, bytes, size) : hash;
        free(bytes);
    }
    return (uint32_t)hash;
}

/* Strings often start alike, so one that is not shown whole gets a hash. */
static void name_chunk(struct prototype *prototype, struct vm_memory *memory, const char *source)
{
    size_t length = strcspn(source, "\n");
    if (*source == '@' || *source == '=')
        snprintf(prototype->chunk, sizeof prototype->chunk, "%s", source + 1);
    else if (!source[length] && length < SHOWN_SOURCE)
        snprintf(prototype->chunk, sizeof prototype->chunk, "[string \"%.*s\"]", (int)length, source);
    else
        snprintf(prototype->chunk, sizeof prototype->chunk, "[string \"%.*s...\" %08x]",
                 length < SHOWN_SOURCE ? (int)length : SHOWN_SOURCE, source,
                 hash_source(memory, memory->walk.source));
}

char *prototype_keep_text(struct prototype *prototype, const char *text)
{
    prototype->bytes += strlen(text) + 32;
    return strdup(text);
}

char *prototype_read_name(struct prototype *prototype, struct vm_memory *memory, const uint8_t *pointer)
{
    uint64_t address = 0;
    char text[MAX_VM_TEXT];
    memcpy(&address, pointer, memory->walk.info.layout.high_bits ? 4 : 8);
    return address && vm_memory_string(memory, address, text) ? prototype_keep_text(prototype, text) : NULL;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return text ? hash_bytes(hash, text, strlen(text)) : hash_mix(hash, 0);
}

static uint64_t hash_content(const struct prototype *prototype)
{
    uint64_t hash =
        hash_bytes(prototype->code_hash, prototype->lines, prototype->size * sizeof *prototype->lines);
    for (size_t i = 0; i < prototype->constants.count; i++)
        hash = hash_text(hash, prototype->constants.items[i]);
    for (size_t i = 0; i < prototype->upvalues.count; i++)
        hash = hash_text(hash, prototype->upvalues.items[i]);
    for (size_t i = 0; i < prototype->locals.count; i++)
        hash = hash_text(hash, prototype->locals.items[i].name);
    return hash;
}

static bool is_one_line(const struct prototype *prototype)
{
    return !prototype->is_main && prototype->lines[prototype->size - 1] == prototype->first_line;
}

/*
 * How many functions of its size lie before it on its line. A chunk's prototypes are made one after another,
 * so they are neighbours in the list of all objects, with only strings and tables between them.
 */
static uint32_t count_twins(const struct prototype *prototype, struct vm_memory *memory)
{
    const struct vm_layout *layout = &memory->walk.info.layout;
    uint8_t table = layout->version == VM_LUAJIT ? JIT_TABLE : PUC_TABLE;
    uint8_t bytes[sizeof memory->walk.fields];
    uint32_t twins = 0;
    memcpy(bytes, memory->walk.fields, sizeof bytes);
    for (int steps = 0; steps < MAX_NEIGHBOURS; steps++) {
        uint64_t next = vm_reference(layout, bytes, 0);
        if (!vm_memory_read(memory, bytes, layout->tag + 1U, next))
            break;
        if ((bytes[layout->tag] & PUC_TYPE_BITS) == VM_STRING_TAG || bytes[layout->tag] == table)
            continue;
        if (bytes[layout->tag] != layout->prototype.tag ||
            !vm_memory_read(memory, bytes, layout->prototype.size, next) ||
            vm_reference(layout, bytes, layout->prototype.source) != memory->walk.source ||
            vm_int(bytes, layout->prototype.first_line) != prototype->first_line)
            break;
        twins += vm_int(bytes, layout->prototype.code.count) == prototype->size;
    }
    return twins;
}

void prototype_set_fingerprint(struct prototype *prototype, uint64_t hash)
{
    prototype->fingerprint = (uint32_t)(hash % FINGERPRINTS) + 1;
}

static bool fill(struct prototype *prototype, struct vm_memory *memory)
{
    const struct vm_walk *walk = &memory->walk;
    char source[MAX_VM_TEXT] = "=?";
    uint64_t source_address = walk->source;
    prototype->version = walk->info.layout.version;
    prototype->bytecode = memory->dialect->bytecode(&walk->info.layout);
    prototype->address = walk->prototype;
    prototype->code_address = walk->code;
    prototype->identity = walk->identity;
    prototype->first_line = vm_memory_int(memory, walk->info.layout.prototype.first_line);
    prototype->parameters = walk->fields[walk->info.layout.prototype.parameters];
    prototype->is_main = !prototype->first_line;
    prototype->size = (uint32_t)(walk->code_size / 4);
    prototype->bytes = sizeof *prototype + 2 * walk->code_size;
    if (!prototype->size || prototype->size > MAX_PROTOTYPE_ITEMS ||
        (source_address && !vm_memory_string(memory, source_address, source)) ||
        !(prototype->code = vm_memory_copy(memory, walk->code, walk->code_size)) ||
        !(prototype->lines = calloc(prototype->size, sizeof *prototype->lines)))
        return false;
    name_chunk(prototype, memory, source);
    memory->dialect->read_details(prototype, memory);
    uint32_t twins = is_one_line(prototype) ? count_twins(prototype, memory) : 0;
    prototype_set_fingerprint(prototype, hash_mix(hash_content(prototype), twins));
    return true;
}

struct prototype *prototype_read(struct vm_memory *memory, const struct vm_entry *entry)
{
    struct prototype *prototype = vm_memory_prototype(memory, entry) ? calloc(1, sizeof *prototype) : NULL;
    /* It is looked at again afterwards, as it may have been collected halfway. */
    struct vm_entry seen = {.body = entry->body, .identity = memory->walk.identity};
    if (prototype && fill(prototype, memory) && vm_memory_prototype(memory, &seen))
        return prototype;
    prototype_free(prototype);
    return NULL;
}

void prototype_free(struct prototype *prototype)
{
    if (!prototype)
        return;
    for (size_t i = 0; i < prototype->constants.count; i++)
        free(prototype->constants.items[i]);
    for (size_t i = 0; i < prototype->upvalues.count; i++)
        free(prototype->upvalues.items[i]);
    for (size_t i = 0; i < prototype->locals.count; i++)
        free(prototype->locals.items[i].name);
    free(prototype->constants.items);
    free(prototype->upvalues.items);
    free(prototype->locals.items);
    free(prototype->numbers.items);
    free(prototype->name);
    free(prototype->code);
    free(prototype->lines);
    free(prototype);
}

uint32_t prototype_line(const struct prototype *prototype, uint32_t pc)
{
    return pc < prototype->size ? prototype->lines[pc] : 0;
}

const char *prototype_constant(const struct prototype *prototype, uint32_t index)
{
    return index < prototype->constants.count ? prototype->constants.items[index] : NULL;
}

const char *prototype_upvalue(const struct prototype *prototype, uint32_t index)
{
    return index < prototype->upvalues.count ? prototype->upvalues.items[index] : NULL;
}

/* Slots are handed out in order to the locals that are alive. */
const char *prototype_local(const struct prototype *prototype, uint32_t slot, uint32_t pc)
{
    for (size_t i = 0; i < prototype->locals.count && prototype->locals.items[i].start <= pc; i++) {
        if (pc < prototype->locals.items[i].end && slot-- == 0)
            return prototype->locals.items[i].name;
    }
    return NULL;
}
