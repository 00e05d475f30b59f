#include "object/elf/debug_file.h"

#include <fcntl.h>
#include <limits.h>
#include <lzma.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"

#define SYSTEM_FOLDER "/usr/lib/debug"
#define MAX_EMBEDDED_SIZE (256 << 20)
#define MAX_XZ_MEMORY (128 << 20)

/* What tells the right file: its build id or, where either has none, its checksum. */
struct wanted {
    const char *build_id;
    bool has_checksum;
    uint32_t checksum;
    bool refused;
};

void debug_search_free(struct debug_search *search)
{
    debug_folders_free(&search->folders);
    debuginfod_close(&search->servers);
}

static struct sections *open_sections(int fd, int root, const char *path)
{
    int own_root = fd < 0 || root < 0 ? -1 : fcntl(root, F_DUPFD_CLOEXEC, 0);
    if (root >= 0 && own_root < 0)
        file_close(&fd);
    struct object *object = fd < 0 ? NULL : object_from_fd(fd, own_root, path, NULL);
    struct sections *file = object ? sections_open(object) : NULL;
    object_unref(object);
    return file;
}

static bool has_checksum(const struct object *object, uint32_t checksum)
{
    uint8_t buffer[32768];
    uLong sum = 0;
    for (uint64_t at = 0, size = object->identity.size; at < size; at += sizeof buffer) {
        size_t length = size - at < sizeof buffer ? size - at : sizeof buffer;
        if (size > MAX_SECTION_SIZE || !object_read_at(object, buffer, length, at))
            return false;
        sum = crc32(sum, buffer, (uInt)length);
    }
    return sum == checksum;
}

/* Returns the file if it is the wanted one, and closes it if not. Without `wanted` any file will do. */
static struct sections *accept(struct sections *file, struct wanted *wanted)
{
    if (!file || !wanted)
        return file;
    const struct object *object = file->object;
    if (wanted->build_id[0] && object->build_id[0]
            ? strcmp(wanted->build_id, object->build_id) != 0
            : !wanted->has_checksum || !has_checksum(object, wanted->checksum))
        wanted->refused = true;
    else if (sections_find(file, ".debug_info") || sections_find(file, ".debug_str") ||
             sections_find(file, ".symtab"))
        return file;
    sections_close(file);
    return NULL;
}

__attribute__((format(printf, 3, 4))) static struct sections *try_path(int root, struct wanted *wanted,
                                                                       const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (length < 0 || length >= PATH_MAX)
        return NULL;
    return accept(open_sections(file_open_regular(root, path), root, path), wanted);
}

/* The length of the part of the object's path up to and with its last slash. */
static int folder_length(const struct object *object)
{
    return (int)(object->name - object->path);
}

/* `name` has no slash, so it cannot lead out of a folder. */
static struct sections *try_user_folders(struct debug_search *search, struct wanted *wanted, const char *name,
                                         const char *suffix)
{
    struct sections *file = NULL;
    for (size_t i = 0; !file && i < search->folders.paths.count; i++)
        file = try_path(-1, wanted, "%s/%s%s", search->folders.paths.items[i], name, suffix);
    return file;
}

static struct sections *try_id_in(int root, struct wanted *wanted, const char *folder)
{
    return try_path(root, wanted, "%s/.build-id/%.2s/%s.debug", folder, wanted->build_id,
                    wanted->build_id + 2);
}

static struct sections *find_local(struct debug_search *search, int root, struct wanted *wanted)
{
    struct sections *file = NULL;
    if (strlen(wanted->build_id) < 4)
        return NULL;
    for (size_t i = 0; !file && i < search->folders.paths.count; i++)
        file = try_id_in(-1, wanted, search->folders.paths.items[i]);
    const char *listed = file ? NULL : debug_folders_find(&search->folders, wanted->build_id);
    if (listed)
        file = try_path(-1, wanted, "%s", listed);
    if (!file)
        file = try_id_in(-1, wanted, SYSTEM_FOLDER);
    return file || root < 0 ? file : try_id_in(root, wanted, SYSTEM_FOLDER);
}

static struct sections *find_remote(struct debug_search *search, struct wanted *wanted)
{
    char path[PATH_MAX];
    int fd =
        wanted->build_id[0] ? debuginfod_fetch(&search->servers, wanted->build_id, path, sizeof path) : -1;
    return fd < 0 ? NULL : accept(open_sections(fd, -1, path), wanted);
}

struct sections *debug_file_by_id(struct debug_search *search, int root, const char *build_id)
{
    struct wanted wanted = {.build_id = build_id};
    if (build_id[strspn(build_id, "0123456789abcdef")])
        return NULL;
    struct sections *file = find_local(search, root, &wanted);
    return file ? file : find_remote(search, &wanted);
}

/* .gnu_debuglink is a file name, padded to four bytes, and a CRC-32. */
static struct sections *follow_link(struct debug_search *search, struct sections *code, struct wanted *wanted)
{
    struct elf_section *link = sections_find(code, ".gnu_debuglink");
    const char *name = section_string(link, 0);
    if (!name || strchr(name, '/'))
        return NULL;
    wanted->has_checksum = section_copy(link, (strlen(name) + 4) & ~3ULL, &wanted->checksum, 4);
    const struct object *object = code->object;
    int root = object->root, length = folder_length(object);
    struct sections *file = try_user_folders(search, wanted, name, "");
    if (!file && strcmp(name, object->name) != 0)
        file = try_path(root, wanted, "%.*s%s", length, object->path, name);
    if (!file)
        file = try_path(root, wanted, "%.*s.debug/%s", length, object->path, name);
    return file ? file : try_path(root, wanted, SYSTEM_FOLDER "/%.*s%s", length, object->path, name);
}

struct sections *debug_file_find(struct debug_search *search, struct sections *code, bool *refused)
{
    struct wanted wanted = {.build_id = code->object->build_id};
    struct sections *file = find_local(search, code->object->root, &wanted);
    if (!file)
        file = follow_link(search, code, &wanted);
    if (!file)
        file = find_remote(search, &wanted);
    *refused = !file && wanted.refused;
    return file;
}

static bool unpack_xz(struct cursor packed, int fd)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, MAX_XZ_MEMORY, 0);
    stream.next_in = packed.at;
    stream.avail_in = (size_t)(packed.end - packed.at);
    while (status == LZMA_OK && stream.total_out < MAX_EMBEDDED_SIZE) {
        uint8_t buffer[32768];
        stream.next_out = buffer;
        stream.avail_out = sizeof buffer;
        status = lzma_code(&stream, LZMA_FINISH);
        size_t size = sizeof buffer - stream.avail_out;
        if (write(fd, buffer, size) != (ssize_t)size)
            status = LZMA_MEM_ERROR;
    }
    lzma_end(&stream);
    return status == LZMA_STREAM_END;
}

struct sections *debug_file_embedded(struct sections *code)
{
    struct cursor packed = section_bytes(sections_find(code, ".gnu_debugdata"), 0, MAX_EMBEDDED_SIZE);
    int fd = packed.failed ? -1 : memfd_create("minidebuginfo", MFD_CLOEXEC);
    if (fd >= 0 && !unpack_xz(packed, fd))
        file_close(&fd);
    struct sections *file = open_sections(fd, -1, code->object->path);
    if (file)
        file->resident += file->object->identity.size;
    return file;
}

/*
 * Reads the name and the id in a link to a shared file. .gnu_debugaltlink has just those; .debug_sup starts
 * with a version and a flag, and gives the id's length.
 */
static const char *read_shared_link(struct sections *file, char id[BUILD_ID_TEXT_SIZE])
{
    struct elf_section *standard = sections_find(file, ".debug_sup");
    struct elf_section *link = standard ? standard : sections_find(file, ".gnu_debugaltlink");
    uint64_t start = standard ? 3 : 0;
    const char *name = section_string(link, start);
    struct cursor bytes = section_bytes(link, name ? start + strlen(name) + 1 : 0, BUILD_ID_TEXT_SIZE / 2);
    if (standard)
        bytes = cursor_take(&bytes, cursor_uleb(&bytes));
    id[0] = '\0';
    for (size_t i = 0; bytes.at + i < bytes.end; i++)
        snprintf(id + 2 * i, 3, "%02x", bytes.at[i]);
    return id[0] ? name : NULL;
}

/* A standard supplementary file has its id in its own .debug_sup rather than in a note. */
static struct sections *accept_shared(struct sections *file, const char *id)
{
    char own[BUILD_ID_TEXT_SIZE];
    if (file && (strcmp(file->object->build_id, id) == 0 ||
                 (sections_find(file, ".debug_sup") && read_shared_link(file, own) && strcmp(own, id) == 0)))
        return file;
    sections_close(file);
    return NULL;
}

struct sections *debug_file_find_shared(struct debug_search *search, struct sections *debug)
{
    char id[BUILD_ID_TEXT_SIZE];
    const char *name = read_shared_link(debug, id);
    if (!name)
        return NULL;
    const struct object *object = debug->object;
    int length = name[0] == '/' ? 0 : folder_length(object);
    struct sections *file =
        accept_shared(try_path(object->root, NULL, "%.*s%s", length, object->path, name), id);
    if (!file)
        file = accept_shared(try_user_folders(search, NULL, basename(name), ""), id);
    return file ? file : debug_file_by_id(search, object->root, id);
}

struct sections *debug_file_find_package(struct debug_search *search, const struct object *code)
{
    struct sections *file = try_user_folders(search, NULL, code->name, ".dwp");
    return file ? file : try_path(code->root, NULL, "%s.dwp", code->path);
}

struct sections *debug_file_find_split(struct debug_search *search, const struct object *code,
                                       const char *folder, const char *name)
{
    struct sections *file = try_user_folders(search, NULL, basename(name), "");
    if (!file && (name[0] == '/' || folder))
        file = try_path(code->root, NULL, "%s/%s", name[0] == '/' ? "" : folder, name);
    return file ? file
                : try_path(code->root, NULL, "%.*s%s", folder_length(code), code->path, basename(name));
}
