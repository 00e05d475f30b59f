#include "process/image.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "process/memory.h"

/* Short processes come back, and should find their rules compiled. */
#define KEEP_UNUSED_NS (30 * NS_PER_SECOND)
#define MAX_UNUSED 128

bool is_out_of_descriptors(int code)
{
    return code == EMFILE || code == ENFILE;
}

struct image *image_new(enum image_kind kind, const char *path)
{
    struct image *image = calloc(1, sizeof *image);
    if (!image || !(image->path = strdup(path))) {
        free(image);
        return NULL;
    }
    image->references = 1;
    image->kind = kind;
    return image;
}

struct image *image_ref(struct image *image)
{
    if (image)
        atomic_fetch_add(&image->references, 1);
    return image;
}

void image_unref(struct image *image)
{
    if (!image || atomic_fetch_sub(&image->references, 1) > 1)
        return;
    rules_free(&image->rules);
    object_unref(image->rules.object);
    if (image->release_names)
        image->release_names(image->names);
    free(image->path);
    free(image);
}

/*
 * Overlay and subvolume mounts report another device than the kernel's record does, and may tag the inode's
 * high bits. File systems hand a freed inode out again at once; its generation tells.
 */
bool mapped_is_file(const struct mapped *mapped, int fd)
{
    struct stat status;
    long generation = 0;
    if (fstat(fd, &status) < 0 || (uint32_t)status.st_ino != (uint32_t)mapped->inode)
        return false;
    return !mapped->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) < 0 ||
           (uint32_t)generation == (uint32_t)mapped->generation;
}

/* One search for a mapped file. */
struct search {
    const struct mapped *mapped;
    bool lacked_descriptor;
};

static int open_if_mapped(struct search *search, int root, const char *path)
{
    int fd = file_open_regular(root, path);
    search->lacked_descriptor |= fd < 0 && is_out_of_descriptors(errno);
    if (fd >= 0 && !mapped_is_file(search->mapped, fd))
        file_close(&fd);
    return fd;
}

/* A file that was mapped before the process changed its root. Its path and inode alone could be forged. */
static int open_outside(struct search *search, const char *path)
{
    struct stat status;
    bool is_on_device = stat(path, &status) == 0 && status.st_dev == search->mapped->device;
    return is_on_device ? open_if_mapped(search, -1, path) : -1;
}

/* Gives a task's root, or -1 if it sees what we see. False if it has gone, or hides that from us. */
static bool open_root_of(pid_t task, int *root)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/root", task);
    *root = -1;
    return sees_our_files(task) || (*root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)) >= 0;
}

/* The root of the first viewer that is alive. `task` is left a live thread of the process, if it has one. */
static int open_root(const struct viewers *viewers, pid_t *task)
{
    int root;
    *task = viewers->thread;
    if (open_root_of(*task, &root))
        return root;
    for (size_t i = 0; i < MAX_VIEWERS && viewers->line[i]; i++) {
        pid_t thread = live_thread(viewers->line[i]);
        *task = thread && !i ? thread : *task;
        if (thread && open_root_of(thread, &root))
            return root;
    }
    return -1;
}

static int open_mapped(struct search *search, const char *path, pid_t task, int root)
{
    const struct mapped *mapped = search->mapped;
    char link[96];
    snprintf(link, sizeof link, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, task, mapped->start, mapped->end);
    int fd = open_if_mapped(search, -1, link);
    if (fd < 0)
        fd = open_if_mapped(search, root, path);
    if (fd < 0 && root >= 0)
        fd = open_outside(search, path);
    snprintf(link, sizeof link, "/proc/%d/exe", task); /* needs no privilege, and survives deletion */
    return fd < 0 ? open_if_mapped(search, -1, link) : fd;
}

/* An open folder keeps its mount, so the mount's number cannot have gone to another. */
static bool identify_folder(int fd, struct statx *status)
{
    return fd >= 0 && statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, status) == 0 &&
           status->stx_mask & STATX_MNT_ID;
}

/* A file that already holds a descriptor of the same root, or NULL. */
static const struct object *holder_of(const struct images *images, int root, uint64_t *key)
{
    struct statx status;
    if (!identify_folder(root, &status))
        return NULL;
    *key = hash_mix(hash_mix(1, status.stx_mnt_id), status.stx_ino);
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&images->by_identity, &cursor));) {
        const struct image *image = table_pointer(slot->value);
        if (image->root_key == *key && image->rules.object)
            return image->rules.object;
    }
    return NULL;
}

static void open_file(const struct images *images, struct image *image, const struct mapped *mapped,
                      const struct viewers *viewers, struct error *error)
{
    struct search search = {mapped, false};
    pid_t task;
    int root = open_root(viewers, &task);
    const struct object *holder = holder_of(images, root, &image->root_key);
    if (holder)
        file_close(&root);
    int fd = open_mapped(&search, image->path, task, holder ? holder->root : root);
    if (fd < 0) {
        file_close(&root);
        image->lacked_descriptor = search.lacked_descriptor;
    } else if ((image->rules.object = object_from_fd(fd, root, image->path, error)) && holder) {
        object_share_root(image->rules.object, holder);
    }
}

static struct image *open_image(const struct images *images, const struct mapped *mapped,
                                const struct viewers *viewers)
{
    static const char deleted[] = " (deleted)";
    struct image *image = image_new(IMAGE_UNREADABLE, mapped->path);
    if (!image)
        return NULL;
    size_t length = strlen(image->path), tail = sizeof deleted - 1;
    if (length > tail && strcmp(image->path + length - tail, deleted) == 0)
        image->path[length - tail] = '\0';
    struct error error = {0};
    if (mapped->inode) {
        open_file(images, image, mapped, viewers, &error);
    } else if (strcmp(mapped->path, "[vdso]") == 0 &&
               mapped->start >> 32) { /* a 32-bit process has another */
        image->rules.object = object_open_vdso(&error);
        image->lacked_descriptor = is_out_of_descriptors(error.code);
    }
    image->identity = *mapped;
    image->identity.path = image->path;
    if (image->rules.object)
        image->kind = IMAGE_ELF;
    else if (error.code == ENOEXEC || (strncmp(image->path, "/memfd:", 7) == 0 && !image->lacked_descriptor))
        image->kind = IMAGE_GENERATED;
    return image;
}

bool mapped_is_anonymous(const struct mapped *mapped)
{
    static const char *const prefixes[] = {"//anon",    "[anon", "[heap]",        "[stack",
                                           "/dev/zero", "/SYSV", "/anon_hugepage"};
    for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++) {
        if (strncmp(mapped->path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return !mapped->path[0];
}

/* An open file pins its inode, but can be rewritten in place. One that was missing may be found this time. */
static bool is_current(const struct image *image, const struct mapped *mapped)
{
    const struct object *object = image->rules.object;
    struct file_identity identity;
    if (!mapped->inode || image->kind == IMAGE_GENERATED)
        return !image->lacked_descriptor;
    if (!object)
        return false;
    if (!object_identity_now(object, &identity))
        return object->mapping; /* which has only the path to go by, and the file has left that */
    return memcmp(&identity, &object->identity, sizeof identity) == 0 &&
           (object->mapping || mapped_is_file(mapped, object->fd));
}

struct image *images_get(struct images *images, const struct mapped *mapped, const struct viewers *viewers,
                         uint64_t now)
{
    if (mapped_is_anonymous(mapped))
        return NULL;
    uint64_t key = mapped->inode ? hash_mix(hash_mix(0, mapped->device), mapped->inode)
                                 : hash_bytes(!(mapped->start >> 32), mapped->path, strlen(mapped->path));
    struct image *image = table_pointer(table_get(&images->by_identity, key)), *outdated = image;
    if (!image || !is_current(image, mapped)) {
        image = open_image(images, mapped, viewers);
        if (!image || !table_put(&images->by_identity, key, (uintptr_t)image)) {
            image_unref(image);
            return NULL;
        }
        images->out_of_descriptors += image->lacked_descriptor && !(outdated && outdated->lacked_descriptor);
        image_unref(outdated);
    }
    image->last_mapped = now;
    return image->kind == IMAGE_GENERATED ? NULL : image;
}

void images_sweep(struct images *images, uint64_t now)
{
    VECTOR(uint64_t) expired = {0};
    size_t cursor = 0, kept = 0;
    for (struct table_slot *slot; (slot = table_next(&images->by_identity, &cursor));) {
        const struct image *image = table_pointer(slot->value);
        if (image->references == 1 && (image->last_mapped + KEEP_UNUSED_NS < now || ++kept > MAX_UNUSED) &&
            !vector_push(&expired, slot->key))
            break;
    }
    for (size_t i = 0; i < expired.count; i++) {
        image_unref(table_pointer(table_get(&images->by_identity, expired.items[i])));
        table_remove(&images->by_identity, expired.items[i]);
    }
    free(expired.items);
}

void images_free(struct images *images)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&images->by_identity, &cursor));)
        image_unref(table_pointer(slot->value));
    table_clear(&images->by_identity);
}
