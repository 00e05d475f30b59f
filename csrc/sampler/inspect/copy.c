#include "sampler/inspect/copy.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"

#define MOST_IN_MEMORY (128 << 20) /* more could have the target's container run out */

bool copy_open(struct memory_copy *copy, struct reader *live, uint64_t bytes)
{
    const char *folder = getenv("TMPDIR");
    struct statfs system;
    copy->live = live;
    copy->fd = open(folder && *folder ? folder : "/var/tmp", O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    if (copy->fd >= 0 &&
        (fstatfs(copy->fd, &system) < 0 || system.f_bavail * (uint64_t)system.f_bsize < 2 * bytes ||
         (system.f_type == TMPFS_MAGIC && bytes > MOST_IN_MEMORY)))
        file_close(&copy->fd);
    return copy->fd >= 0;
}

static bool write_piece(void *context, uint64_t address, const uint64_t *words, size_t size)
{
    struct memory_copy *copy = context;
    size_t count = copy->pieces.count;
    struct copied_piece last = count ? copy->pieces.items[count - 1] : (struct copied_piece){0};
    uint64_t offset = last.offset + last.size;
    if (pwrite(copy->fd, words, size, (off_t)offset) != (ssize_t)size)
        return false;
    if (!count || last.address + last.size != address)
        return vector_push(&copy->pieces, (struct copied_piece){address, size, offset});
    copy->pieces.items[count - 1].size += size;
    return true;
}

bool copy_take(struct memory_copy *copy)
{
    address_ranges ranges = {0};
    copy->pieces.count = 0;
    bool is_whole =
        resident_list(copy->live->pid, &ranges) && resident_read(copy->live, &ranges, write_piece, copy);
    free(ranges.items);
    return is_whole;
}

static ssize_t read_copy(void *source, uint64_t address, void *buffer, size_t size)
{
    const struct memory_copy *copy = source;
    if (!copy->pieces.count)
        return reader_read(copy->live, address, buffer, size);
    const struct copied_piece *piece = copy->pieces.items, *end = piece + copy->pieces.count;
    for (const struct copied_piece *after = end;
         piece < after;) { /* to the first that ends past the address */
        const struct copied_piece *middle = piece + (after - piece) / 2;
        if (middle->address + middle->size <= address)
            piece = middle + 1;
        else
            after = middle;
    }
    bool is_copied = piece < end && piece->address <= address;
    uint64_t left = is_copied     ? piece->address + piece->size - address
                    : piece < end ? piece->address - address
                                  : size;
    size = size < left ? size : left;
    return is_copied ? pread(copy->fd, buffer, size, (off_t)(piece->offset + address - piece->address))
                     : reader_read(copy->live, address, buffer, size);
}

struct reader copy_reader(struct memory_copy *copy)
{
    return (struct reader){copy->live->pid, copy->live->thread, .read = read_copy, .source = copy};
}

void copy_close(struct memory_copy *copy)
{
    file_close(&copy->fd);
    free(copy->pieces.items);
    *copy = (struct memory_copy){.fd = -1};
}
