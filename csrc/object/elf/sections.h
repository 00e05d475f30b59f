/*
 * The sections of an ELF file, read or inflated only as far as they are asked for. What has been read stays
 * at its address until the file is closed. For one thread.
 */
#pragma once

#include "base/cursor.h"
#include "object/elf/object.h"

/* A larger section, as stored or once inflated, is taken to be empty. */
#define MAX_SECTION_SIZE (4ULL << 30)

struct elf_section {
    char name[32];
    uint32_t type, link;
    uint64_t flags, address, entry_size;
    uint64_t size; /* once inflated */

    struct sections *file;
    uint64_t offset, stored_size;
    uint32_t compression; /* ELFCOMPRESS_..., or 0 */
    uint8_t *bytes;
    bool *has_block;           /* of a plain section */
    uint64_t inflated;         /* of a compressed one: the length of the start that is in `bytes` */
    struct inflater *inflater; /* while there is more to inflate */
};

struct sections {
    struct object *object;
    VECTOR(struct elf_section) list; /* by section number */
    uint64_t resident;               /* bytes held in memory */
};

/* Takes a reference to the object. NULL when memory runs out; a damaged file has no sections. */
struct sections *sections_open(struct object *object);
void sections_close(struct sections *file);
/* NULL unless the section is there and has contents. `file` may be NULL. */
struct elf_section *sections_find(struct sections *file, const char *name);
struct elf_section *sections_at(struct sections *file, uint64_t number);

/* All three take a NULL section as an empty one. */
/* A cursor over `size` bytes, or as many as there are. It has failed if there are none. */
struct cursor section_bytes(struct elf_section *section, uint64_t offset, uint64_t size);
/* NULL unless a whole string is there. */
const char *section_string(struct elf_section *section, uint64_t offset);
/* For what is read once: copies exactly `size` bytes, and does not keep them if it can help it. */
bool section_copy(struct elf_section *section, uint64_t offset, void *buffer, size_t size);
