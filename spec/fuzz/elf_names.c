/* A whole ELF file: its sections, symbols, PLT, links to debug files and DWARF. */
#include "input.h"

#include "symbolize/demangle.h"
#include "symbolize/symbolizer.h"

static void name_section(struct symbolizer *symbolizer, struct object *object,
                         const struct elf_section *section)
{
    for (uint64_t i = 0; i < 24; i++) {
        struct answer answer;
        struct readable_name name;
        symbolizer_name_native(symbolizer, object, section->address + section->size / 24 * i, &answer);
        if (!answer.frames.count || !answer.unknown == !answer.frames.items[0].name)
            abort();
        for (size_t depth = 0; depth < answer.frames.count; depth++) {
            const struct source_frame *frame = &answer.frames.items[depth];
            demangle(frame->name ? frame->name : "", &name);
            demangle(frame->file ? frame->file : "", &name);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* A root that is no folder keeps the paths in the input from leading anywhere. */
    struct object *object = object_from_fd(input_file(data, size), input_file("", 0), "/input", NULL);
    if (!object)
        return 0;
    struct symbolizer *symbolizer = symbolizer_new(DETAIL_LINES);
    struct sections *file = sections_open(object);
    for (size_t i = 0; i < file->list.count && i < 20; i++)
        if (file->list.items[i].address)
            name_section(symbolizer, object, &file->list.items[i]);
    uint64_t address;
    symbolizer_address_of(symbolizer, object, "after", &address);
    sections_close(file);
    symbolizer_free(symbolizer);
    object_unref(object);
    return 0;
}
