#include "runtime/prototype.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/cursor.h"

#define MAX_NAMES 16384 /* of each kind; the calls that use later ones have no name */
#define SHOWN_SOURCE 45
#define LINE_IS_MARKED (-128)
#define JIT_HIDDEN_LOCALS 7

static void name_chunk(struct prototype *prototype, const char *source)
{
    size_t length = strcspn(source, "\n");
    bool is_cut = source[length] || length >= SHOWN_SOURCE;
    if (*source == '@' || *source == '=')
        snprintf(prototype->chunk, sizeof prototype->chunk, "%s", source + 1);
    else
        snprintf(prototype->chunk, sizeof prototype->chunk, "[string \"%.*s%s\"]",
                 length < SHOWN_SOURCE ? (int)length : SHOWN_SOURCE, source, is_cut ? "..." : "");
}

static char *keep_text(struct prototype *prototype, const char *text)
{
    prototype->bytes += strlen(text) + 32;
    return strdup(text);
}

static char *read_name(struct prototype *prototype, struct vm_memory *memory, const uint8_t *pointer)
{
    uint64_t address;
    char text[MAX_VM_TEXT];
    memcpy(&address, pointer, sizeof address);
    return address && vm_memory_string(memory, address, text) ? keep_text(prototype, text) : NULL;
}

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
        prototype->constants.items[prototype->constants.count++] =
            (value[8] & 15) == VM_STRING_TAG ? read_name(prototype, memory, value) : NULL;
    }
    free(items);
    items = read_array(memory, at->upvalues, MAX_NAMES, &count);
    for (size_t i = 0; i < count && vector_reserve(&prototype->upvalues, count); i++)
        prototype->upvalues.items[prototype->upvalues.count++] =
            read_name(prototype, memory, items + i * at->upvalues.stride);
    free(items);
    items = read_array(memory, at->locals, MAX_NAMES, &count);
    for (size_t i = 0; i < count && vector_reserve(&prototype->locals, count); i++) {
        const uint8_t *item = items + i * at->locals.stride;
        struct local *local = &prototype->locals.items[prototype->locals.count++];
        local->name = read_name(prototype, memory, item);
        memcpy(&local->start, item + 8, 4);
        memcpy(&local->end, item + 12, 4);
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
        else if ((int8_t)lines[pc] != LINE_IS_MARKED)
            line += (uint32_t)(int8_t)lines[pc];
        else if (mark < mark_count)
            memcpy(&line, marks + 8 * mark++ + 4, 4);
        prototype->lines[pc] = line;
    }
    free(lines);
    free(marks);
}

static const char *take_text(struct cursor *in)
{
    const char *text = (const char *)in->at;
    cursor_take(in, in->failed ? 1 : strnlen(text, (size_t)(in->end - in->at)) + 1);
    return in->failed ? "" : text;
}

static void read_jit_variables(struct prototype *prototype, struct cursor in, size_t upvalues)
{
    static const char *const hidden[JIT_HIDDEN_LOCALS] = {
        NULL, "(for index)", "(for limit)", "(for step)", "(for generator)", "(for state)", "(for control)"};
    for (size_t i = 0; i < upvalues && vector_reserve(&prototype->upvalues, upvalues); i++)
        prototype->upvalues.items[prototype->upvalues.count++] = keep_text(prototype, take_text(&in));
    uint32_t start = 0;
    while (!in.failed && in.at < in.end && *in.at && prototype->locals.count < MAX_NAMES &&
           vector_reserve(&prototype->locals, prototype->locals.count + 1)) {
        const char *name = *in.at < JIT_HIDDEN_LOCALS ? hidden[*in.at++] : take_text(&in);
        start += (uint32_t)cursor_uleb(&in);
        prototype->locals.items[prototype->locals.count++] =
            (struct local){keep_text(prototype, name), start, start + (uint32_t)cursor_uleb(&in)};
    }
}

/* Lines, the names of upvalues and those of locals follow each other at the end of LuaJIT's prototype. */
static void read_jit_details(struct prototype *prototype, struct vm_memory *memory)
{
    const __typeof__(memory->walk.info.layout.prototype) *at = &memory->walk.info.layout.prototype;
    size_t count = vm_memory_int(memory, at->constants.count);
    count = count < MAX_NAMES ? count : MAX_NAMES;
    uint8_t *items =
        vm_memory_copy(memory, vm_memory_word(memory, at->constants.items) - 8 * count, 8 * count);
    for (size_t i = count; items && i-- > 0 && vector_reserve(&prototype->constants, count);)
        prototype->constants.items[prototype->constants.count++] =
            read_name(prototype, memory, items + 8 * i);
    free(items);

    uint64_t start = vm_memory_word(memory, at->lines.items);
    uint64_t size = prototype->address + vm_memory_int(memory, at->locals.count) - start;
    uint32_t span = vm_memory_int(memory, at->lines.count);
    prototype->is_main &= span != 0;
    if (!start || size > 8ULL * MAX_PROTOTYPE_ITEMS || !(items = vm_memory_copy(memory, start, size)))
        return;
    struct cursor in = cursor_over(items, size);
    prototype->lines[0] = prototype->first_line;
    for (size_t pc = 1; pc < prototype->size; pc++)
        prototype->lines[pc] = prototype->first_line + (uint32_t)cursor_unsigned(&in, span < 256     ? 1
                                                                                      : span < 65536 ? 2
                                                                                                     : 4);
    read_jit_variables(prototype, in, vm_memory_int(memory, at->upvalues.count) & 0xff);
    free(items);
}

static bool fill(struct prototype *prototype, struct vm_memory *memory)
{
    const struct vm_walk *walk = &memory->walk;
    char source[MAX_VM_TEXT] = "=?";
    uint64_t source_address = walk->source;
    prototype->version = walk->info.layout.version;
    prototype->address = walk->prototype;
    prototype->code_address = walk->code;
    prototype->identity = walk->identity;
    prototype->first_line = vm_memory_int(memory, walk->info.layout.prototype.first_line);
    prototype->is_main = !prototype->first_line;
    prototype->size = (uint32_t)(walk->code_size / 4);
    prototype->bytes = sizeof *prototype + 2 * walk->code_size;
    if (!prototype->size || prototype->size > MAX_PROTOTYPE_ITEMS ||
        (source_address && !vm_memory_string(memory, source_address, source)) ||
        !(prototype->code = vm_memory_copy(memory, walk->code, walk->code_size)) ||
        !(prototype->lines = calloc(prototype->size, sizeof *prototype->lines)))
        return false;
    name_chunk(prototype, source);
    if (prototype->version == VM_LUAJIT) {
        read_jit_details(prototype, memory);
    } else {
        read_names(prototype, memory);
        read_lines(prototype, memory);
    }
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
