/* What the targets share. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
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

/* After its first byte, each four of an input give a place in some memory, and a byte or an address to put
 * there. */
static inline void input_damage(uint8_t *memory, size_t room, uint64_t base, unsigned parts,
                                const uint8_t *data, size_t size)
{
    for (size_t at = 1; at + 4 <= size; at += 4) {
        size_t place = (data[at] | (size_t)data[at + 1] << 8) % (room - 8);
        uint64_t address =
            base + 256ULL * (data[at + 3] % parts) + (data[at + 2] & 0xf8) + (data[at + 2] >> 1 & 1);
        if (data[at + 2] & 1)
            memcpy(&memory[place & ~7UL], &address, sizeof address);
        else
            memory[place] = data[at + 3];
    }
}
