#include "sampler/bpf/kernel_offsets.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/file.h"

#define READ_AHEAD (32 << 10)
#define MAX_NESTING 16

/* Has room for all its bytes, so they never move, but is read only as far as someone has looked. */
struct section {
    char *bytes;
    size_t start, size, loaded;
};

struct types {
    int fd;
    int failure; /* an errno */
    struct section records, names;
    char *mapping; /* of the whole, which Linux 6.16 allows; a read gives only a page at a time */
    size_t mapped;
    VECTOR(uint32_t) starts; /* of each type's record, from id 1; the last is the next to be indexed */
};

struct place {
    uint32_t type, offset;
};

static const void *bytes_at(struct types *types, struct section *section, size_t offset, size_t size)
{
    if (offset > section->size || size > section->size - offset)
        return NULL;
    if (offset + size > section->loaded) {
        size_t end = offset + size + READ_AHEAD < section->size ? offset + size + READ_AHEAD : section->size;
        if (!file_read_at(types->fd, section->bytes + section->loaded, end - section->loaded,
                          section->start + section->loaded)) {
            types->failure = errno;
            return NULL;
        }
        section->loaded = end;
    }
    return section->bytes + offset;
}

static bool is_named(struct types *types, uint32_t offset, const char *name, size_t length)
{
    const char *text = bytes_at(types, &types->names, offset, length + 1);
    return text && !text[length] && memcmp(text, name, length) == 0;
}

/* How much follows a record's head; SIZE_MAX for a kind that is not known. */
static size_t tail_size(const struct btf_type *type)
{
    static const struct {
        uint8_t fixed, each;
    } sizes[BTF_KIND_ENUM64 + 1] = {
        [BTF_KIND_INT] = {sizeof(__u32), 0},
        [BTF_KIND_ARRAY] = {sizeof(struct btf_array), 0},
        [BTF_KIND_STRUCT] = {0, sizeof(struct btf_member)},
        [BTF_KIND_UNION] = {0, sizeof(struct btf_member)},
        [BTF_KIND_ENUM] = {0, sizeof(struct btf_enum)},
        [BTF_KIND_FUNC_PROTO] = {0, sizeof(struct btf_param)},
        [BTF_KIND_VAR] = {sizeof(struct btf_var), 0},
        [BTF_KIND_DATASEC] = {0, sizeof(struct btf_var_secinfo)},
        [BTF_KIND_DECL_TAG] = {sizeof(struct btf_decl_tag), 0},
        [BTF_KIND_ENUM64] = {0, sizeof(struct btf_enum64)},
    };
    size_t kind = btf_kind(type);
    return kind < ARRAY_LENGTH(sizes) ? sizes[kind].fixed + (size_t)sizes[kind].each * btf_vlen(type)
                                      : SIZE_MAX;
}

static const struct btf_type *type_at(struct types *types, uint32_t id)
{
    while (types->starts.count <= id) {
        size_t start = types->starts.items[types->starts.count - 1];
        const struct btf_type *type = bytes_at(types, &types->records, start, sizeof *type);
        if (!type || !bytes_at(types, &types->records, start + sizeof *type, tail_size(type)))
            return NULL;
        if (!vector_push(&types->starts, (uint32_t)(start + sizeof *type + tail_size(type)))) {
            types->failure = ENOMEM;
            return NULL;
        }
    }
    return id ? (const void *)(types->records.bytes + types->starts.items[id - 1]) : NULL;
}

/* Looks past typedefs and qualifiers, and from an array to its items. */
static const struct btf_type *plain_type(struct types *types, uint32_t id)
{
    for (int turn = 0; turn < MAX_NESTING; turn++) {
        const struct btf_type *type = type_at(types, id);
        if (!type || !(btf_is_mod(type) || btf_is_typedef(type) || btf_is_array(type)))
            return type;
        id = btf_is_array(type) ? btf_array(type)->type : type->type;
    }
    return NULL;
}

/* Moves from a struct or union to a member, which may lie in one that has no name. */
static bool enter_member(struct types *types, struct place *place, const char *name, size_t length, int depth)
{
    const struct btf_type *type = plain_type(types, place->type);
    for (uint32_t i = 0; type && btf_is_composite(type) && depth < MAX_NESTING && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        struct place inner = {member->type, place->offset + btf_member_bit_offset(type, i) / 8};
        if (!btf_member_bitfield_size(type, i) &&
            (member->name_off ? is_named(types, member->name_off, name, length)
                              : enter_member(types, &inner, name, length, depth + 1))) {
            *place = inner;
            return true;
        }
    }
    return false;
}

/* The offset of the field at a path from a type. It must be as large as `size`, or that is one byte. */
static uint32_t follow(struct types *types, uint32_t root, const char *path, size_t size)
{
    struct place place = {root, 0};
    for (;;) {
        size_t length = strcspn(path, ".");
        const struct btf_type *type =
            enter_member(types, &place, path, length, 0) ? plain_type(types, place.type) : NULL;
        if (!type)
            return FIELD_ABSENT;
        if (!path[length])
            return size == 1 || size == (btf_is_ptr(type) ? sizeof(void *) : type->size) ? place.offset
                                                                                         : FIELD_ABSENT;
        if (btf_is_ptr(type))
            place = (struct place){type->type, 0};
        path += length + 1;
    }
}

static uint32_t find_struct(struct types *types, const char *name, size_t length)
{
    const struct btf_type *type;
    for (uint32_t id = 1; (type = type_at(types, id)); id++) {
        if (btf_is_struct(type) && is_named(types, type->name_off, name, length))
            return id;
    }
    return 0;
}

static struct section section_at(const struct types *types, size_t start, size_t size)
{
    return types->mapping ? (struct section){types->mapping + start, start, size, size}
                          : (struct section){malloc(size), start, size, 0};
}

static bool types_open(struct types *types)
{
    struct btf_header header;
    if ((types->fd = open(KERNEL_TYPES_PATH, O_RDONLY | O_CLOEXEC)) < 0 ||
        !file_read_at(types->fd, &header, sizeof header, 0))
        return false;
    errno = EINVAL;
    if (header.magic != BTF_MAGIC)
        return false;
    size_t records_end = (size_t)header.type_off + header.type_len,
           names_end = (size_t)header.str_off + header.str_len;
    types->mapped = header.hdr_len + (records_end > names_end ? records_end : names_end);
    void *mapping = mmap(NULL, types->mapped, PROT_READ, MAP_PRIVATE, types->fd, 0);
    types->mapping = mapping == MAP_FAILED ? NULL : mapping;
    types->records = section_at(types, (size_t)header.hdr_len + header.type_off, header.type_len);
    types->names = section_at(types, (size_t)header.hdr_len + header.str_off, header.str_len);
    errno = ENOMEM;
    return types->records.bytes && types->names.bytes && vector_push(&types->starts, 0);
}

static void types_close(struct types *types)
{
    file_close(&types->fd);
    if (types->mapping) {
        munmap(types->mapping, types->mapped);
    } else {
        free(types->records.bytes);
        free(types->names.bytes);
    }
    free(types->starts.items);
}

static int find_offsets(struct types *types, struct kernel_offsets *offsets, struct error *error)
{
#define NEEDED(name, type, path) {&offsets->name, path, sizeof(type), true},
#define OPTIONAL(name, type, path) {&offsets->name, path, sizeof(type), false},
    const struct {
        __u32 *offset;
        const char *path;
        size_t size;
        bool is_needed;
    } fields[] = {KERNEL_FIELDS(NEEDED) OPTIONAL_KERNEL_FIELDS(OPTIONAL)};
    uint32_t task = find_struct(types, "task_struct", strlen("task_struct"));
    for (size_t i = 0; i < ARRAY_LENGTH(fields); i++) {
        const char *path = fields[i].path, *colon = strchr(path, ':');
        uint32_t root = colon ? find_struct(types, path, (size_t)(colon - path)) : task;
        *fields[i].offset = follow(types, root, colon ? colon + 1 : path, fields[i].size);
        if ((errno = types->failure))
            return error_errno(error, "cannot read the kernel's types");
        if (*fields[i].offset == FIELD_ABSENT && fields[i].is_needed)
            return error_set(error, ENOSYS, "BPF sampling needs %s%s, which this kernel's types lack",
                             colon ? "" : "task_struct.", path);
    }
    return 0;
}

int kernel_offsets_read(struct kernel_offsets *offsets, struct error *error)
{
    struct types types = {0};
    int result = types_open(&types)
                     ? find_offsets(&types, offsets, error)
                     : error_errno(error, "cannot read the kernel's types in " KERNEL_TYPES_PATH);
    types_close(&types);
    return result;
}
