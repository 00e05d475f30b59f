#include "object/elf/sections.h"

#include <dlfcn.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <zlib.h>

#define MAX_SECTIONS 65536
#define MAX_STRING_LENGTH (1 << 20)
/* Debug information shrinks to a third, or at best a twentieth. Only a small section may do better. */
#define MAX_COMPRESSION_RATIO 64
#define SMALL_SECTION_SIZE (16 << 20)
#define BLOCK 4096ULL
#define INFLATE_STEP 32768
#define COMPRESS_ZSTD 2 /* newer than glibc 2.36's elf.h */

struct inflater {
    z_stream stream;
    uint64_t consumed;
    uint8_t input[16384];
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Takes in the header of a compressed section: ELF's own, or the older GNU one of .zdebug_ sections. */
static void read_compression(struct elf_section *section, const struct object *object)
{
    bool is_gnu = !(section->flags & SHF_COMPRESSED), is_wide = object->is_64_bit;
    uint8_t bytes[sizeof(Elf64_Chdr)];
    size_t length = is_gnu || !is_wide ? sizeof(Elf32_Chdr) : sizeof(Elf64_Chdr);
    section->size = 0;
    if (section->stored_size < length || !object_read_at(object, bytes, length, section->offset))
        return;
    struct cursor header = cursor_over(bytes, length);
    section->compression = (uint32_t)cursor_unsigned(&header, 4);
    if (is_gnu) {
        section->compression = ELFCOMPRESS_ZLIB;
        section->size = __builtin_bswap64(cursor_unsigned(&header, 8));
        memmove(section->name + 1, section->name + 2, sizeof section->name - 2);
    } else {
        cursor_take(&header, is_wide ? 4 : 0);
        section->size = cursor_unsigned(&header, is_wide ? 8 : 4);
    }
    section->offset += length;
    section->stored_size -= length;
    if (!section->compression ||
        (section->size > SMALL_SECTION_SIZE && section->size / MAX_COMPRESSION_RATIO > section->stored_size))
        section->size = 0;
}

static struct elf_section describe(struct sections *file, const Elf64_Shdr *header, const char *name)
{
    struct elf_section section = {
        .type = header->sh_type,
        .link = header->sh_link,
        .flags = header->sh_flags,
        .address = header->sh_addr,
        .entry_size = header->sh_entsize,
        .size = header->sh_size,
        .file = file,
        .offset = header->sh_offset,
        .stored_size = header->sh_size,
    };
    snprintf(section.name, sizeof section.name, "%s", name);
    uint64_t file_size = file->object->identity.size;
    if (section.type == SHT_NOBITS)
        return section;
    if (section.offset > file_size || section.size > file_size - section.offset)
        section.size = 0;
    else if (section.flags & SHF_COMPRESSED || strncmp(section.name, ".zdebug_", 8) == 0)
        read_compression(&section, file->object);
    if (section.size > MAX_SECTION_SIZE)
        section.size = 0;
    return section;
}

/* By hand, since libelf reads only through a descriptor, which an object need not have. */
static bool read_header(const struct object *object, uint64_t table, uint64_t number, Elf64_Shdr *header)
{
    Elf32_Shdr narrow;
    if (object->is_64_bit)
        return object_read_at(object, header, sizeof *header, table + number * sizeof *header);
    if (!object_read_at(object, &narrow, sizeof narrow, table + number * sizeof narrow))
        return false;
    *header =
        (Elf64_Shdr){narrow.sh_name, narrow.sh_type, narrow.sh_flags, narrow.sh_addr,      narrow.sh_offset,
                     narrow.sh_size, narrow.sh_link, narrow.sh_info,  narrow.sh_addralign, narrow.sh_entsize};
    return true;
}

static bool find_headers(const struct object *object, uint64_t *table, uint64_t *count, Elf64_Shdr *names)
{
    union {
        Elf64_Ehdr wide;
        Elf32_Ehdr narrow;
    } file;
    bool is_wide = object->is_64_bit;
    if (!object_read_at(object, &file, is_wide ? sizeof file.wide : sizeof file.narrow, 0))
        return false;
    *table = is_wide ? file.wide.e_shoff : file.narrow.e_shoff;
    *count = is_wide ? file.wide.e_shnum : file.narrow.e_shnum;
    uint64_t number = is_wide ? file.wide.e_shstrndx : file.narrow.e_shstrndx;
    /* Numbers that are too large for the file's header are in the first section's. */
    Elf64_Shdr first;
    if (!*table || !read_header(object, *table, 0, &first))
        return false;
    *count = *count ? *count : first.sh_size;
    return read_header(object, *table, number == SHN_XINDEX ? first.sh_link : number, names);
}

struct sections *sections_open(struct object *object)
{
    struct sections *file = calloc(1, sizeof *file);
    if (!file)
        return NULL;
    file->object = object_ref(object);
    uint64_t table, count;
    Elf64_Shdr header, names = {0};
    if (!find_headers(object, &table, &count, &names))
        return file;
    for (size_t i = 0; i < count && i < MAX_SECTIONS && read_header(object, table, i, &header); i++) {
        char name[sizeof file->list.items->name] = "";
        uint64_t left = names.sh_size - smaller(header.sh_name, names.sh_size);
        if (!object_read_at(object, name, smaller(sizeof name - 1, left), names.sh_offset + header.sh_name))
            name[0] = '\0';
        if (!vector_push(&file->list, describe(file, &header, name)))
            break;
    }
    return file;
}

static void stop_inflating(struct elf_section *section)
{
    if (section->inflater)
        inflateEnd(&section->inflater->stream);
    free(section->inflater);
    section->inflater = NULL;
}

void sections_close(struct sections *file)
{
    if (!file)
        return;
    for (size_t i = 0; i < file->list.count; i++) {
        struct elf_section *section = &file->list.items[i];
        stop_inflating(section);
        free(section->has_block);
        if (section->bytes)
            munmap(section->bytes, section->size);
    }
    object_unref(file->object);
    free(file->list.items);
    free(file);
}

struct elf_section *sections_at(struct sections *file, uint64_t number)
{
    struct elf_section *section = file && number < file->list.count ? &file->list.items[number] : NULL;
    return section && section->size && section->type != SHT_NOBITS ? section : NULL;
}

struct elf_section *sections_find(struct sections *file, const char *name)
{
    for (size_t i = 0; file && i < file->list.count; i++)
        if (strcmp(file->list.items[i].name, name) == 0 && sections_at(file, i))
            return &file->list.items[i];
    return NULL;
}

/* Few files use zstd, so its library is loaded for them alone. */
static void inflate_zstd(struct elf_section *section)
{
    void *library = dlopen("libzstd.so.1", RTLD_NOW);
    if (!library)
        return;
    size_t (*decompress)(void *, size_t, const void *, size_t) = dlsym(library, "ZSTD_decompress");
    void *stored = decompress ? malloc(section->stored_size + 1) : NULL;
    if (stored && object_read_at(section->file->object, stored, section->stored_size, section->offset) &&
        decompress(section->bytes, section->size, stored, section->stored_size) == section->size)
        section->inflated = section->size;
    section->file->resident += section->inflated;
    free(stored);
    dlclose(library);
}

static bool inflate_step(struct elf_section *section)
{
    struct inflater *inflater = section->inflater;
    z_stream *stream = &inflater->stream;
    if (!stream->avail_in) {
        size_t size = smaller(sizeof inflater->input, section->stored_size - inflater->consumed);
        if (!object_read_at(section->file->object, inflater->input, size,
                            section->offset + inflater->consumed))
            return false;
        inflater->consumed += size;
        stream->next_in = inflater->input;
        stream->avail_in = (uInt)size;
    }
    uInt room = (uInt)smaller(INFLATE_STEP, section->size - section->inflated);
    stream->next_out = section->bytes + section->inflated;
    stream->avail_out = room;
    int status = inflate(stream, Z_NO_FLUSH);
    section->inflated += room - stream->avail_out;
    section->file->resident += room - stream->avail_out;
    return status == Z_OK && section->inflated < section->size;
}

static bool read_blocks(struct elf_section *section, uint64_t from, uint64_t to)
{
    for (uint64_t block = from / BLOCK; block * BLOCK < to; block++) {
        uint64_t first = block;
        while (block * BLOCK < to && !section->has_block[block])
            block++;
        if (block == first)
            continue;
        uint64_t start = first * BLOCK, size = smaller(block * BLOCK, section->size) - start;
        if (!object_read_at(section->file->object, section->bytes + start, size, section->offset + start))
            return false;
        memset(section->has_block + first, true, block - first);
        section->file->resident += size;
    }
    return true;
}

/* Sets aside addresses for the whole section. Only the pages that get filled take memory. */
static bool reserve(struct elf_section *section)
{
    void *bytes =
        mmap(NULL, section->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return false;
    section->bytes = bytes;
    if (!section->compression) {
        madvise(bytes, section->size, MADV_NOHUGEPAGE);
        section->has_block = calloc(section->size / BLOCK + 1, sizeof *section->has_block);
    } else if (section->compression == COMPRESS_ZSTD) {
        inflate_zstd(section);
    } else if (section->compression == ELFCOMPRESS_ZLIB) {
        section->inflater = calloc(1, sizeof *section->inflater);
        if (section->inflater && inflateInit(&section->inflater->stream) != Z_OK)
            stop_inflating(section);
        /* The checksum comes at an end that is seldom reached. */
        if (section->inflater)
            inflateValidate(&section->inflater->stream, false);
    }
    return true;
}

static bool load(struct elf_section *section, uint64_t from, uint64_t to)
{
    if (!section->bytes && !reserve(section))
        return false;
    if (section->has_block)
        return read_blocks(section, from, to);
    while (section->inflater && section->inflated < to)
        if (!inflate_step(section))
            stop_inflating(section);
    return section->inflated >= to;
}

struct cursor section_bytes(struct elf_section *section, uint64_t offset, uint64_t size)
{
    if (section && offset < section->size) {
        size = smaller(size, section->size - offset);
        if (load(section, offset, offset + size))
            return cursor_over(section->bytes + offset, size);
    }
    struct cursor nothing = cursor_over("", 0);
    nothing.failed = true;
    return nothing;
}

const char *section_string(struct elf_section *section, uint64_t offset)
{
    for (uint64_t length = 0; length < MAX_STRING_LENGTH;) {
        struct cursor part = section_bytes(section, offset + length, BLOCK - (offset + length) % BLOCK);
        if (part.failed)
            break;
        if (memchr(part.at, 0, (size_t)(part.end - part.at)))
            return (const char *)section->bytes + offset;
        length += (uint64_t)(part.end - part.at);
    }
    return NULL;
}

bool section_copy(struct elf_section *section, uint64_t offset, void *buffer, size_t size)
{
    if (!section || offset > section->size || size > section->size - offset)
        return false;
    bool is_held = section->has_block && section->has_block[offset / BLOCK];
    if (!section->compression && !is_held)
        return object_read_at(section->file->object, buffer, size, section->offset + offset);
    struct cursor bytes = section_bytes(section, offset, size);
    if (!bytes.failed)
        memcpy(buffer, bytes.at, size);
    return !bytes.failed;
}
