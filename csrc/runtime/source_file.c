#include "runtime/source_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define START_FIELD 22

static bool is_older(const struct stat *file, pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    char *text = file_read_all(path, 4096, NULL), *at = text ? strrchr(text, ')') : NULL;
    for (int field = 2; at && field < START_FIELD; field++)
        at = strchr(at + 1, ' ');
    double started = at ? (strtod(at, NULL) + 1) / (double)sysconf(_SC_CLK_TCK) : 0;
    double booted = (double)(clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME)) / NS_PER_SECOND;
    free(text);
    return (double)file->st_mtim.tv_sec + (double)file->st_mtim.tv_nsec / NS_PER_SECOND <= booted + started;
}

char *source_file_read(const struct reader *reader, const char *path, bool must_be_older)
{
    char link[64], folder[PATH_MAX] = "", whole[2 * PATH_MAX];
    pid_t pid = reader->thread > 0 ? reader->thread : reader->pid;
    snprintf(link, sizeof link, "/proc/%d/cwd", pid);
    if (*path != '/' && readlink(link, folder, sizeof folder - 1) < 0)
        return NULL;
    snprintf(whole, sizeof whole, "%s/%s", folder, path);
    snprintf(link, sizeof link, "/proc/%d/root", pid);
    int root = open(link, O_PATH | O_CLOEXEC), fd = root < 0 ? -1 : file_open_regular(root, whole);
    struct stat status;
    char *text = fd >= 0 && fstat(fd, &status) == 0 && status.st_size <= MAX_SOURCE_SIZE &&
                         (!must_be_older || is_older(&status, reader->pid))
                     ? calloc(1, (size_t)status.st_size + 1)
                     : NULL;
    if (text && !file_read_at(fd, text, (size_t)status.st_size, 0))
        *text = '\0';
    file_close(&fd);
    file_close(&root);
    return text;
}
