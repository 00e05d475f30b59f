#include "runtime/hotspot/methods.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "runtime/hotspot/numbers.h"

#define LONGEST_SYMBOL 1024
#define METHOD_OVERHEAD 256
#define LONG_ENTRY 0xff

/* The JVM writes a character beyond the first 65,536 as two halves of three bytes each. */
static void join_surrogates(char *text)
{
    unsigned char *from = (unsigned char *)text, *to = from;
    while (*from) {
        if (strnlen((char *)from, 6) < 6 || from[0] != 0xed || from[1] >> 4 != 0xa || from[3] != 0xed) {
            *to++ = *from++;
            continue;
        }
        unsigned code = 0x10000 + ((from[1] & 15U) << 16 | (from[2] & 63U) << 10 | (from[4] & 15U) << 6 |
                                   (from[5] & 63U));
        for (int shift = 18; shift >= 0; shift -= 6)
            *to++ = (unsigned char)((shift == 18 ? 0xf0 : 0x80) | (code >> shift & 63));
        from += 6;
    }
    *to = '\0';
}

static void read_symbol(struct hs_reader *reader, uint64_t symbol, char text[LONGEST_SYMBOL])
{
    const struct hs_layout *layout = &reader->walk.layout;
    size_t size = symbol ? hs_read_number(reader, symbol + layout->symbol_length, 2) : 0;
    size = size < LONGEST_SYMBOL ? size : LONGEST_SYMBOL - 1;
    hs_read(&reader->walk, text, size, symbol + layout->symbol_text);
    text[size] = '\0';
    join_surrogates(text);
}

static uint64_t find_source(const struct hs_details *details, struct hs_reader *reader,
                            const struct hs_method_parts *parts)
{
    uint64_t index = details->pool_source != HS_ABSENT
                         ? hs_read_number(reader, parts->pool + details->pool_source, 2)
                     : details->class_source != HS_ABSENT
                         ? hs_read_number(reader, parts->holder + details->class_source, 2)
                         : 0;
    return index ? hs_read_number(reader, parts->pool + details->layout.pool_size + 8 * index, 8) : 0;
}

static struct store_frame name_method(const struct hs_details *details, struct hs_reader *reader,
                                      const struct hs_method_parts *parts, uint32_t line,
                                      struct weaving *weaving)
{
    char holder[LONGEST_SYMBOL], own[LONGEST_SYMBOL], source[LONGEST_SYMBOL];
    char name[2 * LONGEST_SYMBOL], file[2 * LONGEST_SYMBOL] = "";
    read_symbol(reader, parts->class_name, holder);
    read_symbol(reader, parts->name, own);
    read_symbol(reader, find_source(details, reader, parts), source);
    char *address = strstr(holder, "+0x"); /* a hidden class's, which is another in each run */
    if (address)
        *address = '\0';
    if (*source)
        snprintf(file, sizeof file, "%.*s%s", (int)(basename(holder) - holder), holder, source);
    for (char *slash = holder; (slash = strchr(slash, '/'));)
        *slash = '.';
    snprintf(name, sizeof name, "%s.%s", holder, own);
    return weave_function(weaving, name, file, line, line);
}

/* The table follows the bytecode, and has at most one entry of 11 bytes for each byte of that. */
static void read_lines(const struct hs_details *details, struct hs_reader *reader,
                       const struct hs_method_parts *parts, struct hs_method *method)
{
    size_t most = 11 * (size_t)parts->bytecode_size + 1;
    bool has_lines =
        hs_read_number(reader, parts->constant_part + details->method_flags, 2) & details->has_lines;
    uint8_t *bytes = has_lines ? malloc(most) : NULL;
    ssize_t size =
        bytes ? reader_read(reader->reader, parts->bytecode + parts->bytecode_size, bytes, most) : 0;
    struct hs_line at = {0};
    for (struct cursor in = cursor_over(bytes ? bytes : (uint8_t *)"", size > 0 ? (size_t)size : 0);;) {
        uint32_t step = (uint32_t)cursor_unsigned(&in, 1);
        at.bytecode += step == LONG_ENTRY ? hs_next_difference(&in, details->major) : step >> 3;
        at.line += step == LONG_ENTRY ? hs_next_difference(&in, details->major) : step & 7;
        if (!step || in.failed || !vector_push(&method->lines, at))
            break;
    }
    free(bytes);
}

static void free_method(struct hs_method *method)
{
    if (method) {
        image_unref(method->frame.origin);
        free(method->lines.items);
    }
    free(method);
}

static struct hs_method *read_method(const struct hs_details *details, struct hs_reader *reader,
                                     const struct hs_method_parts *parts, struct weaving *weaving)
{
    struct hs_method *method = calloc(1, sizeof *method);
    if (!method)
        return NULL;
    read_lines(details, reader, parts, method);
    uint32_t first = method->lines.count ? method->lines.items[0].line : 0;
    method->frame = name_method(details, reader, parts, first, weaving);
    if (method->frame.origin)
        image_ref(method->frame.origin);
    return method;
}

const struct hs_method *hs_methods_get(struct hs_vm *vm, struct hs_reader *reader, uint64_t address,
                                       uint32_t identity, struct weaving *weaving)
{
    struct hs_method *method =
        table_pointer(table_get(&vm->methods, hash_mix(hash_mix(0, address), identity)));
    struct hs_method_parts parts, after;
    if (method || !hs_read_method(reader, address, &parts) || (identity && parts.identity != identity))
        return method;
    uint64_t key = hash_mix(hash_mix(0, address), parts.identity);
    if ((method = table_pointer(table_get(&vm->methods, key))))
        return method;
    method = read_method(&vm->details, reader, &parts, weaving);
    /* What was read counts only if the method was still there afterwards. */
    if (!method || !method->frame.origin || !hs_read_method(reader, address, &after) ||
        after.identity != parts.identity || !table_put(&vm->methods, key, (uintptr_t)method)) {
        free_method(method);
        return NULL;
    }
    vm->bytes += METHOD_OVERHEAD + method->lines.capacity * sizeof *method->lines.items;
    return method;
}

struct store_frame hs_method_frame(const struct hs_method *method, uint32_t bytecode)
{
    struct store_frame frame = method->frame;
    uint32_t best = 0;
    for (size_t i = 0; i < method->lines.count; i++) {
        const struct hs_line *entry = &method->lines.items[i];
        if (entry->bytecode <= bytecode && entry->bytecode >= best) {
            best = entry->bytecode;
            frame.address = entry->line;
        }
    }
    return frame;
}

void hs_methods_clear(struct hs_vm *vm)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&vm->methods, &cursor));)
        free_method(table_pointer(slot->value));
    table_clear(&vm->methods);
}
