/* What the targets share. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define NO_SUCH_PID 0x7f000000

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void input_append(int fd, const void *data, size_t size)
{
    if (write(fd, data, size) != (ssize_t)size)
        abort();
}

static inline int input_file(const void *data, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    input_append(fd, data, size);
    return fd;
}
