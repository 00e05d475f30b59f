/* Reading files, some of which a profiled program controls. Failures leave errno set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/vector.h"

typedef VECTOR(int) int_list;

/* True if all `size` bytes were there. */
bool file_read_at(int fd, void *buffer, size_t size, uint64_t offset);
/* A whole file of at most `limit` bytes, ended by a NUL, for the caller to free. `size` may be NULL. */
char *file_read_all(const char *path, size_t limit, size_t *size);
/*
 * Opens a regular file for reading; never a FIFO, a device, or a file of /proc or /sys. With a `root` (a
 * directory's descriptor, else -1), neither ".." nor a symbolic link leads out of it.
 */
int file_open_regular(int root, const char *path);
/* Closes *fd unless it is negative, and marks it closed. */
void file_close(int *fd);
/* Appends the CPUs of a sysfs list such as "0-3,8". */
bool file_read_cpus(const char *path, int_list *cpus);
/* Appends the numeric entries of a folder such as /proc or /proc/1/task. */
bool file_list_ids(const char *path, int_list *ids);
