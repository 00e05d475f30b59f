#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

/* /dev/stdout may lead to a regular file, which the shell has open and which must not be replaced. */
static bool is_stream(const char *path, const struct stat *status)
{
    return !S_ISREG(status->st_mode) || strncmp(path, "/dev/std", 8) == 0 ||
           strncmp(path, "/dev/fd/", 8) == 0 || strncmp(path, "/proc/", 6) == 0;
}

/* The kernel follows the links, so that its rules for shared folders apply; realpath would bypass them. */
static bool follow_links(const char *path, char resolved[PATH_MAX])
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return false;
    char link[64];
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", fd);
    ssize_t length = readlink(link, resolved, PATH_MAX - 1);
    file_close(&fd);
    if (length >= 0)
        resolved[length] = '\0';
    return length >= 0;
}

static int create_beside(struct output *output, mode_t mode)
{
    const char *slash = strrchr(output->path, '/');
    int folder_length = slash ? (int)(slash - output->path) + 1 : 0;
    int length = snprintf(output->temporary, PATH_MAX, "%.*s.prof-%x-%llx.tmp", folder_length, output->path,
                          (unsigned)gettid(), (unsigned long long)clock_ns(CLOCK_REALTIME));
    errno = ENAMETOOLONG;
    int fd = length < PATH_MAX ? open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode) : -1;
    if (fd < 0)
        output->temporary[0] = '\0';
    return fd;
}

/* The id in one of sudo's variables; -1 unless we are root by sudo. */
static long sudo_id(const char *name)
{
    const char *text = geteuid() == 0 ? getenv(name) : NULL;
    return text ? strtol(text, NULL, 10) : -1;
}

/* Like stat. A profiled program may share the folder, so root refuses a link or a FIFO of another user's. */
static bool look_at(const char *path, struct stat *status, bool *is_link)
{
    *is_link = false;
    if (lstat(path, status) < 0)
        return false;
    *is_link = S_ISLNK(status->st_mode);
    bool is_foreign = geteuid() == 0 && status->st_uid != 0 && status->st_uid != sudo_id("SUDO_UID");
    if (is_foreign && (*is_link || S_ISFIFO(status->st_mode))) {
        errno = OUTPUT_FOREIGN;
        return false;
    }
    return !*is_link || stat(path, status) == 0;
}

/* Best effort: some file systems have no owners or modes. */
static void set_ownership(int fd, const struct stat *replaced)
{
    if (sudo_id("SUDO_UID") >= 0)
        (void)!fchown(fd, (uid_t)sudo_id("SUDO_UID"), (gid_t)sudo_id("SUDO_GID"));
    else if (replaced)
        (void)!fchown(fd, replaced->st_uid, replaced->st_gid);
    if (replaced)
        fchmod(fd, replaced->st_mode & 0777);
}

static int open_descriptor(struct output *output, const char *path, enum output_access access)
{
    if (snprintf(output->path, PATH_MAX, "%s", path) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    if (access == OUTPUT_PRIVATE)
        return create_beside(output, 0600);

    struct stat status;
    bool is_link, exists = look_at(path, &status, &is_link);
    if (!exists && (errno != ENOENT || !*path))
        return -1;
    if (exists && is_stream(path, &status))
        return open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | (is_link ? 0 : O_NOFOLLOW));
    if (exists && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0)
        return -1;
    if (exists && is_link && !follow_links(path, output->path))
        return -1;
    int fd = create_beside(output, 0666);
    if (fd >= 0)
        set_ownership(fd, exists ? &status : NULL);
    return fd;
}

bool output_open(struct output *output, const char *path, enum output_access access)
{
    output->durable = access == OUTPUT_PRIVATE;
    output->temporary[0] = '\0';
    int fd = open_descriptor(output, path, access);
    output->file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!output->file) {
        file_close(&fd);
        output_discard(output);
    } else {
        setvbuf(output->file, output->buffer, _IOFBF, sizeof output->buffer);
    }
    return output->file;
}

bool output_commit(struct output *output)
{
    bool ok = fflush(output->file) == 0 && (!output->durable || fsync(fileno(output->file)) == 0);
    if (ok) {
        ok = fclose(output->file) == 0;
        output->file = NULL;
    }
    ok = ok && (!output->temporary[0] || rename(output->temporary, output->path) == 0);
    if (ok)
        output->temporary[0] = '\0';
    output_discard(output);
    return ok;
}

bool output_possible(const char *path)
{
    struct stat status;
    bool is_link;
    if (look_at(path, &status, &is_link) && !S_ISDIR(status.st_mode) && is_stream(path, &status))
        return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
    struct output output;
    bool ok = output_open(&output, path, OUTPUT_FOR_CALLER);
    output_discard(&output);
    return ok;
}

void output_discard(struct output *output)
{
    int saved = errno;
    if (output->file)
        fclose(output->file);
    if (output->temporary[0])
        unlink(output->temporary);
    output->file = NULL;
    output->temporary[0] = '\0';
    errno = saved;
}
