#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

bool file_read_at(int fd, void *buffer, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)buffer + done, size - done, (off_t)(offset + done));
        if (got == 0)
            errno = ENODATA;
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

void file_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

char *file_read_all(const char *path, size_t limit, size_t *size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    VECTOR(char) text = {0};
    ssize_t got = -1;
    while (vector_reserve(&text, text.count + 4096)) {
        got = read(fd, text.items + text.count, text.capacity - text.count - 1);
        if (got == 0 || (got < 0 && errno != EINTR))
            break;
        text.count += got > 0 ? (size_t)got : 0;
        if (text.count > limit) {
            errno = EFBIG;
            break;
        }
    }
    file_close(&fd);
    if (got != 0) {
        free(text.items);
        return NULL;
    }
    text.items[text.count] = '\0';
    if (size)
        *size = text.count;
    return text.items;
}

/* The kernel's own files call themselves regular, but reading /proc/kmsg or opening a trace has effects. */
static bool holds_data(int handle)
{
    struct stat status;
    struct statfs system;
    if (fstat(handle, &status) < 0 || fstatfs(handle, &system) < 0)
        return false;
    errno = EINVAL;
    return S_ISREG(status.st_mode) && system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC &&
           system.f_type != DEBUGFS_MAGIC && system.f_type != TRACEFS_MAGIC;
}

int file_open_regular(int root, const char *path)
{
    /* O_PATH looks without opening, which alone can block or have side effects. */
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int handle =
        root < 0 ? open(path, O_PATH | O_CLOEXEC) : (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    if (handle < 0)
        return -1;
    int fd = -1;
    if (holds_data(handle)) {
        char again[64];
        snprintf(again, sizeof again, "/proc/thread-self/fd/%d", handle);
        fd = open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    }
    file_close(&handle);
    return fd;
}

bool file_read_cpus(const char *path, int_list *cpus)
{
    char *text = file_read_all(path, 1 << 16, NULL);
    bool ok = text;
    for (char *at = text; ok && *at >= '0' && *at <= '9'; at += *at == ',') {
        long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (long cpu = first; ok && cpu <= last && cpu < 1 << 16; cpu++)
            ok = vector_push(cpus, (int)cpu);
    }
    free(text);
    return ok;
}

bool file_list_ids(const char *path, int_list *ids)
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool ok = true;
    for (struct dirent *entry; ok && (entry = readdir(folder));) {
        long id = strtol(entry->d_name, NULL, 10);
        ok = id <= 0 || vector_push(ids, (int)id);
    }
    closedir(folder);
    return ok;
}
