#include "sampler/saved/mappings.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/hash.h"

static void decode_identity(struct cursor in, bool is_build_id, struct saved_mapping *mapping)
{
    if (is_build_id) {
        size_t size = cursor_unsigned(&in, 4) & UINT8_MAX;
        for (size_t i = 0; i < size && i < SAVED_BUILD_ID_BYTES; i++)
            snprintf(mapping->build_id + 2 * i, 3, "%02x", (uint8_t)cursor_unsigned(&in, 1));
    } else {
        mapping->mapped.device = cursor_unsigned(&in, 8);
        mapping->mapped.inode = cursor_unsigned(&in, 8);
        mapping->mapped.generation = cursor_unsigned(&in, 8);
    }
}

bool saved_mapping_decode(const struct saved_record *record, struct saved_mapping *mapping)
{
    struct cursor in = record->body;
    struct mapped *mapped = &mapping->mapped;
    unsigned misc = record->header.misc, mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    *mapping = (struct saved_mapping){.pid = (pid_t)cursor_unsigned(&in, 8)}; /* the thread follows it */
    mapped->start = cursor_unsigned(&in, 8);
    if (__builtin_add_overflow(mapped->start, cursor_unsigned(&in, 8), &mapped->end))
        mapped->end = UINT64_MAX;
    mapped->offset = cursor_unsigned(&in, 8);
    if (record->header.type == PERF_RECORD_MMAP2) {
        decode_identity(cursor_take(&in, 24), misc & PERF_RECORD_MISC_MMAP_BUILD_ID, mapping);
        cursor_take(&in, 8); /* its protection and flags */
    }
    mapped->path = (const char *)in.at;
    if (in.failed || !memchr(in.at, 0, (size_t)(in.end - in.at)))
        return false;
    if (mode == PERF_RECORD_MISC_KERNEL)
        mapping->kind = SAVED_KERNEL;
    else if (mode != PERF_RECORD_MISC_USER || misc & PERF_RECORD_MISC_MMAP_DATA)
        mapping->kind = SAVED_DATA;
    else if (mapped_is_anonymous(mapped) || strncmp(mapped->path, "/memfd:", 7) == 0)
        mapping->kind = SAVED_GENERATED;
    else
        mapping->kind = SAVED_FILE;
    return true;
}

struct saved_file *saved_files_get(struct saved_files *files, const struct saved_mapping *mapping)
{
    const struct mapped *mapped = &mapping->mapped;
    /* A 32-bit process has another vDSO by the same name. */
    uint64_t place = mapping->kind == SAVED_KERNEL ? mapped->start : !(mapped->start >> 32);
    uint64_t key = hash_mix(hash_mix(hash_mix(place, mapped->device), mapped->inode), mapped->generation);
    key = hash_bytes(key, mapping->build_id, sizeof mapping->build_id);
    key = hash_bytes(key, mapped->path, strlen(mapped->path));
    uint64_t number = table_get(&files->by_identity, key);
    if (number)
        return &files->list.items[number - 1];
    struct saved_file file = {*mapping, image_new(IMAGE_UNREADABLE, mapped->path)};
    if (!file.image || !vector_push(&files->list, file)) {
        image_unref(file.image);
        return NULL;
    }
    number = files->list.count;
    return table_put(&files->by_identity, key, number) ? &files->list.items[number - 1] : NULL;
}

static bool is_unchanged(int fd, const struct mapped *mapped, int64_t recorded)
{
    struct stat status;
    return mapped->inode && mapped_is_file(mapped, fd) && fstat(fd, &status) == 0 &&
           (double)status.st_mtim.tv_sec * 1e9 + (double)status.st_mtim.tv_nsec <= (double)recorded;
}

/* perf keeps 20 bytes of an id, and its older versions fill a shorter one up with zeros. */
static bool is_build(const char *own, const char *recorded)
{
    size_t length = strnlen(own, 2UL * SAVED_BUILD_ID_BYTES);
    return length && strncmp(own, recorded, length) == 0 &&
           !recorded[length + strspn(recorded + length, "0")];
}

bool saved_file_open(struct saved_file *file, const char *path, const char *build_id, int64_t recorded)
{
    struct image *image = file->image;
    struct error ignored;
    if (image->rules.object)
        return true;
    int fd = path ? file_open_regular(-1, path) : -1;
    if (path && (fd < 0 || !(build_id || is_unchanged(fd, &file->first.mapped, recorded)))) {
        file_close(&fd);
        return false;
    }
    struct object *object = path ? object_from_fd(fd, -1, image->path, &ignored) : object_open_vdso(&ignored);
    if (!object || (build_id && !is_build(object->build_id, build_id))) {
        object_unref(object);
        return false;
    }
    object->is_vdso = strcmp(image->path, "[vdso]") == 0;
    image->rules.object = object;
    image->kind = IMAGE_ELF;
    return true;
}

void saved_files_free(struct saved_files *files)
{
    for (size_t i = 0; i < files->list.count; i++)
        image_unref(files->list.items[i].image);
    free(files->list.items);
    table_clear(&files->by_identity);
}
