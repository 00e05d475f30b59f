#include "runtime/python/codes.h"

#include <iconv.h>
#include <stdlib.h>

#include "base/hash.h"
#include "runtime/python/build.h"
#include "runtime/python/scopes.h"
#include "runtime/source_file.h"

#define MAX_BYTES (32 << 20)
#define LONGEST_LINE_TABLE (4 << 20)
#define LONGEST_UTF8 (2 * PY_MAX_TEXT + 1)
#define CODE_OVERHEAD 256

static void to_utf8(struct py_part part, char text[LONGEST_UTF8])
{
    wchar_t wide[PY_MAX_TEXT];
    size_t count = 0, room = LONGEST_UTF8 - 1;
    while (count < PY_MAX_TEXT && part.bytes.at < part.bytes.end && part.head.width - 1 < sizeof *wide)
        wide[count++] = (wchar_t)cursor_unsigned(&part.bytes, part.head.width);
    iconv_t converter = iconv_open("UTF-8//IGNORE", "WCHAR_T");
    count *= sizeof *wide;
    if ((intptr_t)converter != -1) {
        iconv(converter, &(char *){(char *)wide}, &count, &text, &room);
        iconv_close(converter);
    }
    *text = '\0';
}

static char *qualify(struct vm *vm, const char *name, const char *file, uint32_t first_line)
{
    struct py_codes *codes = vm->state;
    uint64_t key = hash_bytes(0, file, strlen(file));
    py_scopes *scopes = table_pointer(table_get(&codes->sources, key));
    if (!scopes) {
        if (!(scopes = calloc(1, sizeof *scopes)) || !table_put(&codes->sources, key, (uintptr_t)scopes)) {
            free(scopes);
            return NULL;
        }
        char *source = source_file_read(&vm->process->reader, file, true);
        py_scopes_parse(source ? source : "", scopes);
        free(source);
        codes->bytes += (1 + scopes->count) * CODE_OVERHEAD / 2;
    }
    return py_scopes_qualify(scopes, name, first_line);
}

static void name_code(struct vm *vm, const struct py_item *frame, struct weaving *weaving,
                      struct py_code *code)
{
    char name[LONGEST_UTF8], file[LONGEST_UTF8];
    uint32_t first_line = frame->description.first_line;
    to_utf8(frame->name, name);
    to_utf8(frame->file, file);
    if ((!first_line && strcmp(name, file) == 0) || strcmp(file, "<shim>") == 0) /* the VM's own */
        return;
    bool is_plain = py_build_of(vm)->settings.layout.family == PY_ONE_FRAME_A_CALL && *file != '<';
    char *qualified = is_plain ? qualify(vm, name, file, first_line) : NULL;
    code->frame = weave_function(weaving, qualified ? qualified : name, file, first_line, first_line);
    if (code->frame.origin)
        image_ref(code->frame.origin);
    free(qualified);
}

/* A long table is read only now, and counts if its code is still there afterwards. */
static void read_lines(struct vm *vm, struct py_reading *reading, struct py_item frame, struct py_code *code)
{
    if (!frame.lines.head.width && !py_describe_now(reading, vm, &frame))
        return;
    struct cursor table = frame.lines.bytes;
    size_t size = frame.lines.head.size;
    uint8_t *copy = NULL;
    if (!frame.lines.head.width) {
        copy = size <= LONGEST_LINE_TABLE ? malloc(size + 1) : NULL;
        if (!copy ||
            reader_read(&vm->process->reader, frame.description.lines, copy, size) != (ssize_t)size ||
            !py_describe_now(reading, vm, &frame)) {
            free(copy);
            return;
        }
        table = cursor_over(copy, size);
    }
    py_lines_decode(table, py_build_of(vm)->settings.layout.line_format, frame.description.first_line,
                    frame.description.units, &code->lines);
    free(copy);
}

const struct py_code *py_codes_get(struct vm *vm, struct py_reading *reading, struct py_item *frame,
                                   struct weaving *weaving)
{
    struct py_codes *codes = vm->state;
    uint64_t key = hash_mix(hash_mix(0, frame->entry.address), frame->entry.identity);
    struct py_code *code = table_pointer(table_get(&codes->by_identity, key));
    if (code || !(frame->entry.detail & PY_DESCRIBED || py_describe_now(reading, vm, frame)))
        return code;
    if (!(code = calloc(1, sizeof *code)) || !table_put(&codes->by_identity, key, (uintptr_t)code)) {
        free(code);
        return NULL;
    }
    name_code(vm, frame, weaving, code);
    read_lines(vm, reading, *frame, code);
    codes->bytes += CODE_OVERHEAD + code->lines.capacity * sizeof *code->lines.items;
    return code;
}

void py_codes_clear(struct py_codes *codes)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&codes->by_identity, &cursor));) {
        struct py_code *code = table_pointer(slot->value);
        image_unref(code->frame.origin);
        free(code->lines.items);
        free(code);
    }
    cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&codes->sources, &cursor));) {
        py_scopes_free(table_pointer(slot->value));
        free(table_pointer(slot->value));
    }
    table_clear(&codes->by_identity);
    table_clear(&codes->sources);
    codes->bytes = 0;
}

void py_codes_trim(struct py_codes *codes)
{
    if (codes->bytes > MAX_BYTES)
        py_codes_clear(codes);
}
