#include "object/elf/fde.h"

#include <dwarf.h>
#include <stdlib.h>

#include "object/elf/sections.h"

#define MAX_ENTRY_SIZE (1 << 20)
#define MAX_TABLE_SIZE (256 << 20)
#define FIRST_READ 256

/* The layout of .eh_frame_hdr's table: both are relative to a base. */
struct fde_key {
    int32_t start, entry;
};

/* One frame section and the sorted starts of its entries. */
struct frames {
    const struct object *object;
    bool debug;
    uint8_t *data; /* the whole section, or NULL to read from the file */
    uint64_t address, size;
    uint64_t start_base, entry_base;
    VECTOR(struct fde_key) keys;
};

struct fde_index {
    struct frames sources[2];
};

/* A CIE or an FDE, after its length and id. */
struct entry {
    struct cursor body;
    uint64_t end; /* the address after it */
    uint64_t cie; /* the address of an FDE's CIE */
    bool is_cie;
};

/* The bytes from an address on: at least FIRST_READ, if the section has them. */
static struct cursor look_at(const struct frames *frames, struct fde_window *window, uint64_t address)
{
    if (frames->data) {
        uint64_t into = address - frames->address < frames->size ? address - frames->address : frames->size;
        return cursor_over(frames->data + into, frames->size - into);
    }
    if (window->size < FIRST_READ || address - window->address > window->size - FIRST_READ) {
        window->address = address;
        window->size = object_read(frames->object, address, window->bytes, sizeof window->bytes);
    }
    return cursor_over(window->bytes + (address - window->address),
                       window->size - (address - window->address));
}

static bool read_entry(const struct frames *frames, struct fde_window *window, uint64_t address,
                       struct entry *entry, void **memory)
{
    struct cursor header = look_at(frames, window, address);
    const uint8_t *first = header.at;
    size_t got = (size_t)(header.end - first);
    uint64_t length = cursor_unsigned(&header, 4);
    size_t id_size = length == UINT32_MAX && frames->debug ? 8 : 4;
    if (length == UINT32_MAX)
        length = cursor_unsigned(&header, 8);
    size_t skip = (size_t)(header.at - first);
    if (header.failed || length < id_size || length > MAX_ENTRY_SIZE || !(*memory = malloc(length)))
        return false;
    if (skip + length <= got)
        memcpy(*memory, first + skip, length);
    else if (frames->data || object_read(frames->object, address + skip, *memory, length) != length)
        return false;
    entry->body = cursor_over(*memory, length);
    entry->end = address + skip + length;
    int64_t id = cursor_signed(&entry->body, id_size);
    entry->is_cie = id == (frames->debug ? -1 : 0);
    entry->cie = frames->debug ? (uint64_t)id : address + skip - (uint64_t)id;
    return true;
}

/* `end` is the address of the cursor's end, which pc-relative values need. */
static uint64_t read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t end)
{
    uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? end - (uint64_t)(cursor->end - cursor->at) : 0;
    unsigned width = encoding & 7;
    cursor->failed |= width > DW_EH_PE_udata8 || (encoding & 0x70) > DW_EH_PE_pcrel;
    if (cursor->failed)
        return 0;
    if (width == DW_EH_PE_uleb128)
        return base + cursor_leb(cursor, encoding & DW_EH_PE_signed);
    size_t size = width == DW_EH_PE_absptr ? 8 : 1U << (width - 1);
    return base + (encoding & DW_EH_PE_signed ? (uint64_t)cursor_signed(cursor, size)
                                              : cursor_unsigned(cursor, size));
}

static bool parse_cie(struct cursor cie, struct fde *fde, uint8_t *encoding, bool *has_data)
{
    uint64_t version = cursor_unsigned(&cie, 1);
    const char *letters = (const char *)cie.at;
    while (cursor_unsigned(&cie, 1)) {
    }
    if (version >= 4)
        cursor_take(&cie, 2); /* the sizes of an address and a segment selector */
    fde->code_align = cursor_uleb(&cie);
    fde->data_align = cursor_sleb(&cie);
    fde->return_register = version == 1 ? cursor_unsigned(&cie, 1) : cursor_uleb(&cie);
    if (cie.failed || (letters[0] && letters[0] != 'z'))
        return false;
    *has_data = letters[0];
    struct cursor data = cursor_take(&cie, *has_data ? cursor_uleb(&cie) : 0);
    for (; *letters; letters++) {
        if (*letters == 'R')
            *encoding = (uint8_t)cursor_unsigned(&data, 1);
        else if (*letters == 'L')
            cursor_take(&data, 1);
        else if (*letters == 'P')
            read_pointer(&data, cursor_unsigned(&data, 1) & 0x0f, 0);
        else if (*letters == 'S')
            fde->signal_frame = true;
    }
    fde->initial = cie;
    return !data.failed;
}

/* Leaves the address after the entry in *next, whatever kind it is. The caller frees `fde`. */
static bool read_fde(const struct frames *frames, struct fde_windows *windows, uint64_t address,
                     struct fde *fde, uint64_t *next)
{
    *fde = (struct fde){0};
    struct entry own, cie;
    if (!read_entry(frames, &windows->own, address, &own, &fde->memory[0]))
        return false;
    *next = own.end;
    uint8_t encoding = DW_EH_PE_absptr;
    bool has_data;
    if (own.is_cie || !read_entry(frames, &windows->common, own.cie, &cie, &fde->memory[1]) || !cie.is_cie ||
        !parse_cie(cie.body, fde, &encoding, &has_data))
        return false;
    fde->start = read_pointer(&own.body, encoding, own.end);
    fde->end = fde->start + read_pointer(&own.body, encoding & 0x0f, 0);
    if (has_data)
        cursor_take(&own.body, cursor_uleb(&own.body));
    fde->program = own.body;
    return !own.body.failed && fde->start <= fde->end;
}

static int compare_keys(const void *left, const void *right)
{
    const struct fde_key *a = left, *b = right;
    return (a->start > b->start) - (a->start < b->start);
}

/* Indexes a section that is in memory. */
static void scan(struct frames *frames)
{
    const struct object *object = frames->object;
    frames->start_base = object->segments.count ? object->segments.items[0].address : 0;
    frames->entry_base = frames->address;
    struct fde_windows unused = {0};
    for (uint64_t at = frames->address, next = at; at - frames->address < frames->size; at = next) {
        struct fde fde;
        bool found = read_fde(frames, &unused, at, &fde, &next);
        fde_free(&fde);
        if (next == at)
            break;
        /* The linker leaves the entries of discarded functions at address 0. */
        if (!found || !fde.start || fde.start == fde.end || fde.start - frames->start_base > INT32_MAX)
            continue;
        struct fde_key key = {(int32_t)(fde.start - frames->start_base), (int32_t)(at - frames->entry_base)};
        if (!vector_push(&frames->keys, key))
            break;
    }
    if (frames->keys.count)
        qsort(frames->keys.items, frames->keys.count, sizeof(struct fde_key), compare_keys);
}

/* Takes the linker's own index, if it has the form that every linker writes. */
static bool load_header(struct frames *frames)
{
    const struct object *object = frames->object;
    const struct section *section = &object->eh_frame_hdr;
    struct {
        uint8_t version, pointer_encoding, count_encoding, table_encoding;
        uint32_t pointer, count;
    } header;
    if (section->size < sizeof header || section->size > MAX_TABLE_SIZE ||
        section->size > object->identity.size ||
        !object_read_at(object, &header, sizeof header, section->offset))
        return false;
    if (header.version != 1 || (header.pointer_encoding & 7) != DW_EH_PE_udata4 ||
        header.count_encoding != DW_EH_PE_udata4 ||
        header.table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        header.count > (section->size - sizeof header) / sizeof(struct fde_key) ||
        !vector_reserve(&frames->keys, header.count) ||
        !object_read_at(object, frames->keys.items, header.count * sizeof(struct fde_key),
                        section->offset + sizeof header))
        return false;
    frames->keys.count = header.count;
    frames->start_base = frames->entry_base = section->address;
    return true;
}

static void load_eh_frame(struct frames *frames)
{
    const struct section *section = &frames->object->eh_frame;
    if (load_header(frames) || !section->size || section->size > MAX_TABLE_SIZE ||
        section->size > frames->object->identity.size)
        return;
    frames->data = malloc(section->size);
    frames->address = section->address;
    frames->size = section->size;
    if (frames->data && object_read_at(frames->object, frames->data, section->size, section->offset))
        scan(frames);
    free(frames->data);
    frames->data = NULL;
}

/* .debug_frame is not loaded with the program and may be compressed, so it stays in memory. */
static void load_debug_frame(struct frames *frames, struct object *object)
{
    struct sections *file = sections_open(object);
    struct elf_section *section = sections_find(file, ".debug_frame");
    if (section && section->size <= MAX_TABLE_SIZE && (frames->data = malloc(section->size)) &&
        section_copy(section, 0, frames->data, section->size)) {
        frames->size = section->size;
        scan(frames);
    }
    sections_close(file);
}

static void fde_index_free(struct fde_index *index)
{
    for (size_t i = 0; index && i < ARRAY_LENGTH(index->sources); i++) {
        free(index->sources[i].data);
        free(index->sources[i].keys.items);
    }
    free(index);
}

static const struct fde_index *index_of(struct object *object)
{
    struct fde_index *index = atomic_load(&object->fdes), *other = NULL;
    if (index || !object->is_64_bit || !(index = calloc(1, sizeof *index)))
        return index;
    index->sources[0] = (struct frames){.object = object};
    index->sources[1] = (struct frames){.object = object, .debug = true};
    load_eh_frame(&index->sources[0]);
    if (object->has_debug_frame)
        load_debug_frame(&index->sources[1], object);
    object->free_fdes = fde_index_free;
    if (atomic_compare_exchange_strong(&object->fdes, &other, index))
        return index;
    fde_index_free(index); /* another thread was faster */
    return other;
}

static uint64_t start_of(const struct frames *frames, size_t key)
{
    return frames->start_base + (uint64_t)(int64_t)frames->keys.items[key].start;
}

/* How many entries start at or before the address. */
static size_t count_up_to(const struct frames *frames, uint64_t address)
{
    size_t low = 0, high = frames->keys.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (start_of(frames, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool fde_find_through(struct fde_windows *windows, struct object *object, uint64_t address, struct fde *fde)
{
    const struct fde_index *index = index_of(object);
    uint64_t gap_start = 0, gap_end = UINT64_MAX, next;
    for (size_t i = 0; index && i < ARRAY_LENGTH(index->sources); i++) {
        const struct frames *frames = &index->sources[i];
        size_t before = count_up_to(frames, address);
        if (before < frames->keys.count && start_of(frames, before) < gap_end)
            gap_end = start_of(frames, before);
        if (!before)
            continue;
        uint64_t entry = frames->entry_base + (uint64_t)(int64_t)frames->keys.items[before - 1].entry;
        bool read = read_fde(frames, windows, entry, fde, &next) && fde->start <= address;
        if (read && address < fde->end)
            return true;
        if (read && fde->end > gap_start)
            gap_start = fde->end;
        fde_free(fde);
    }
    *fde = (struct fde){.start = gap_start, .end = gap_end};
    return false;
}

bool fde_find(struct object *object, uint64_t address, struct fde *fde)
{
    struct fde_windows windows;
    windows.own.size = windows.common.size = 0;
    return fde_find_through(&windows, object, address, fde);
}

void fde_free(struct fde *fde)
{
    for (size_t i = 0; i < ARRAY_LENGTH(fde->memory); i++) {
        free(fde->memory[i]);
        fde->memory[i] = NULL;
    }
}
