#include "object/code/inferred.h"

#include <elf.h>
#include <stdlib.h>

#include "object/code/code.h"
#include "object/elf/symbols.h"

/* The drain thread waits while a stretch is read. Functions run over its ends, most of all over its start. */
#define STRETCH (64ULL << 10)
#define LEAD_IN (48ULL << 10)
#define LEAD_OUT (16ULL << 10)
/* So much code with frame pointers, as V8's built-in functions are, is not worth the time. */
#define VAST (512ULL << 10)

#define OWN_MACHINE (UW_CALL_PUSH ? EM_X86_64 : EM_AARCH64)

/* A compiler moves the rare parts of a function away and names them, but they run in its frame. */
static bool is_part(const char *name)
{
    return strstr(name, ".cold") || strstr(name, ".__part.") || strstr(name, ".eh") ||
           strncmp(name, "OUTLINED_FUNCTION", 17) == 0;
}

static bool load_symbols(struct inferred *inferred, struct object *object)
{
    if ((!inferred->file && !(inferred->file = sections_open(object))) ||
        !(inferred->symbols = malloc(sizeof *inferred->symbols)))
        return false;
    struct elf_section *table = sections_find(inferred->file, ".symtab");
    symbols_load(inferred->symbols, table ? table : sections_find(inferred->file, ".dynsym"));
    return true;
}

static bool list_functions(struct inferred *inferred, struct object *object, uint64_t start, uint64_t end,
                           address_list *functions)
{
    if (!inferred->symbols && !load_symbols(inferred, object))
        return false;
    struct symbols *symbols = inferred->symbols;
    for (size_t i = start ? ranges_rank(&symbols->ranges, start - 1) : 0;
         i < symbols->ranges.count && symbols->ranges.items[i].start < end; i++) {
        struct symbol symbol;
        if (symbols_get(symbols, i, &symbol) && !is_part(symbol.name) &&
            !vector_push(functions, symbol.start))
            return false;
    }
    return true;
}

static uint64_t root_of(const struct object *object)
{
    uint8_t code[MAX_INSTRUCTION_SIZE] = {0};
    return object_read(object, object->entry, code, sizeof code) && code_is_entry(code) ? object->entry : 0;
}

static void stretch_free(struct stretch *stretch)
{
    if (stretch)
        free(stretch->rows.items);
    free(stretch);
}

static bool fill(struct stretch *stretch, struct inferred *inferred, struct object *object,
                 struct code_stretch input, bool is_vast)
{
    stretch->keeps_frame_pointers = code_favours_frame_pointers(input.code, input.size);
    if (stretch->keeps_frame_pointers && is_vast)
        return vector_push(&stretch->rows, (struct shape_row){.address = input.address});
    address_list functions = {0};
    input.functions = &functions;
    input.root = root_of(object);
    /* Frame pointers are how the compilers of other languages get by without aligning the stack. */
    input.is_aligned = !stretch->keeps_frame_pointers || !UW_CALL_PUSH;
    bool ok = list_functions(inferred, object, input.address, input.address + input.size, &functions) &&
              flood(&input, &stretch->rows);
    free(functions.items);
    return ok;
}

static struct stretch *read_stretch(struct inferred *inferred, struct object *object, uint64_t start,
                                    uint64_t end, bool is_vast)
{
    struct stretch *stretch = calloc(1, sizeof *stretch);
    uint8_t *code = malloc(end - start);
    struct code_stretch input = {.code = code, .address = start};
    input.size = code ? (uint32_t)object_read(object, start, code, end - start) : 0;
    if (!stretch || !code || !fill(stretch, inferred, object, input, is_vast)) {
        stretch_free(stretch);
        stretch = NULL;
    }
    free(code);
    return stretch;
}

const struct stretch *inferred_around(struct inferred *inferred, struct object *object, uint64_t start,
                                      uint64_t end, uint64_t address)
{
    const struct segment *text = object_segment_at(object, address);
    if (!text || !text->executable || object->machine != OWN_MACHINE || !object->is_64_bit ||
        address < start || address >= end)
        return NULL;
    uint64_t own = address & ~(STRETCH - 1);
    start = start > text->address ? start : text->address;
    uint64_t key = start > own ? start : own;
    struct stretch *stretch = table_pointer(table_get(&inferred->stretches, key));
    if (stretch)
        return stretch;
    end = end - text->address < text->size ? end : text->address + text->size;
    bool is_vast = end - start > VAST;
    if (key - start > LEAD_IN)
        start = key - LEAD_IN;
    if (end - own > STRETCH + LEAD_OUT)
        end = own + STRETCH + LEAD_OUT;
    stretch = read_stretch(inferred, object, start, end, is_vast);
    if (stretch && table_put(&inferred->stretches, key, (uintptr_t)stretch))
        return stretch;
    stretch_free(stretch);
    return NULL;
}

const struct shape_row *inferred_row(const struct stretch *stretch, uint64_t address)
{
    size_t low = 0, high = stretch->rows.count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (stretch->rows.items[middle].address <= address)
            low = middle;
        else
            high = middle;
    }
    return &stretch->rows.items[low];
}

uint64_t inferred_function(struct inferred *inferred, struct object *object, uint64_t start, uint64_t end,
                           uint64_t address)
{
    const struct stretch *stretch = inferred_around(inferred, object, start, end, address);
    uint64_t function = stretch ? inferred_row(stretch, address)->function : 0;
    return function ? function : address;
}

bool inferred_bounds(const struct stretch *stretch, uint64_t address, uint64_t *start, uint64_t *end)
{
    const struct shape_row *own = inferred_row(stretch, address);
    const struct shape_row *last = &stretch->rows.items[stretch->rows.count - 1];
    if (!own->is_known || own->address > address)
        return false;
    *start = own->function ? own->function : own->address;
    /* Padding lies between its parts. A part that has no known function is taken by itself. */
    for (const struct shape_row *row = own; row < last; row++) {
        if (row->is_known && row->function == own->function)
            *end = row[1].address;
        else if (row->function || !own->function)
            break;
    }
    return true;
}

void inferred_free(struct inferred *inferred)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&inferred->stretches, &cursor));)
        stretch_free(table_pointer(slot->value));
    table_clear(&inferred->stretches);
    if (inferred->symbols)
        symbols_free(inferred->symbols);
    free(inferred->symbols);
    sections_close(inferred->file);
}
