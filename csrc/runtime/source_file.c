#include "runtime/source_file.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/origin.h"

static bool is_older(const struct stat *file, pid_t pid)
{
    struct origin origin = origin_of(pid);
    double started = (double)(clock_ns(CLOCK_REALTIME) - origin.age_ns + origin.error_ns) / NS_PER_SECOND;
    return origin.age_ns && /* one that has gone tells nothing */
           (double)file->st_mtim.tv_sec + (double)file->st_mtim.tv_nsec / NS_PER_SECOND <= started;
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
