#include "process/memory.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/table.h"

/* Anyone may read this file, and it is all zeros for a thread that has let go of its memory. */
static bool has_memory(pid_t process, pid_t thread)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/statm", process, thread);
    char *text = file_read_all(path, 4096, NULL);
    bool has = text ? text[0] != '0' : errno != ENOENT && errno != ESRCH;
    free(text);
    return has;
}

pid_t live_thread(pid_t task)
{
    if (has_memory(task, task))
        return task;
    char path[64];
    int_list threads = {0};
    snprintf(path, sizeof path, "/proc/%d/task", task);
    file_list_ids(path, &threads);
    pid_t found = 0;
    for (size_t i = 0; i < threads.count && !found; i++)
        found = threads.items[i] != task && has_memory(task, threads.items[i]) ? threads.items[i] : 0;
    free(threads.items);
    return found;
}

static bool is_same_place(const char *one, const char *other)
{
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool sees_our_files(pid_t thread)
{
    char root[64], mounts[64];
    snprintf(root, sizeof root, "/proc/%d/root", thread);
    snprintf(mounts, sizeof mounts, "/proc/%d/ns/mnt", thread);
    return is_same_place(root, "/") && is_same_place(mounts, "/proc/thread-self/ns/mnt");
}

static ssize_t read_through(pid_t thread, uint64_t address, void *buffer, size_t size)
{
    return process_vm_readv(thread, &(struct iovec){buffer, size}, 1,
                            &(struct iovec){table_pointer(address), size}, 1, 0);
}

static int compare_with_part(const void *address, const void *item)
{
    const struct saved_part *part = item;
    uint64_t wanted = *(const uint64_t *)address;
    return wanted < part->address ? -1 : wanted - part->address >= part->size;
}

static ssize_t read_saved(const struct reader *reader, uint64_t address, void *buffer, size_t size)
{
    const struct saved_part *part =
        bsearch(&address, reader->parts, reader->part_count, sizeof *part, compare_with_part);
    if (!part) {
        errno = EFAULT;
        return -1;
    }
    uint64_t offset = address - part->address;
    size = size < part->size - offset ? size : part->size - offset;
    memcpy(buffer, part->bytes + offset, size);
    return (ssize_t)size;
}

/* Its callers read across objects' bounds on purpose, which a sanitizer would report. */
__attribute__((no_sanitize("address", "thread"))) bool read_own(struct address_range range, uint64_t address,
                                                                void *buffer, size_t size)
{
    if (address < range.start || address > range.end || size > range.end - address)
        return false;
    const volatile uint8_t *from = table_pointer(address);
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)buffer)[i] = from[i];
    return true;
}

static ssize_t read_live(struct reader *reader, uint64_t address, void *buffer, size_t size)
{
    ssize_t got = read_through(reader->thread > 0 ? reader->thread : reader->pid, address, buffer, size);
    if (got >= 0 || errno != ESRCH || reader->thread < 0)
        return got;
    pid_t thread = live_thread(reader->pid);
    reader->thread = thread ? thread : -1;
    return read_through(thread ? thread : reader->pid, address, buffer, size);
}

static const uint8_t *cached_line(struct reader *reader, uint64_t address)
{
    struct read_cache *cache = reader->cache;
    for (size_t i = 0; i < cache->count && i < CACHED_LINES; i++) {
        if (cache->addresses[i] == address)
            return cache->lines[i];
    }
    size_t at = cache->count % CACHED_LINES;
    if (read_live(reader, address, cache->lines[at], CACHE_LINE_BYTES) < 0)
        return NULL;
    cache->addresses[at] = address;
    cache->count++;
    return cache->lines[at];
}

ssize_t reader_read(struct reader *reader, uint64_t address, void *buffer, size_t size)
{
    if (reader->read)
        return reader->read(reader->source, address, buffer, size);
    if (reader->parts)
        return read_saved(reader, address, buffer, size);
    if (!reader->cache || size > CACHE_LINE_BYTES)
        return read_live(reader, address, buffer, size);
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t offset = (address + done) % CACHE_LINE_BYTES;
        const uint8_t *line = cached_line(reader, address + done - offset);
        if (!line)
            return done ? (ssize_t)done : -1;
        part = size - done < CACHE_LINE_BYTES - offset ? size - done : CACHE_LINE_BYTES - offset;
        memcpy((uint8_t *)buffer + done, line + offset, part);
    }
    return (ssize_t)size;
}
