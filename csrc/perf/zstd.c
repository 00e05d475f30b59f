#include "perf/zstd.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

/* The library's buffers of input and of output are both laid out so. */
struct window {
    const void *bytes;
    size_t size, used;
};

static ssize_t run(void *library, void *stream, struct window in, char *out, size_t room, struct error *error)
{
    size_t (*step)(void *, struct window *, struct window *) = dlsym(library, "ZSTD_decompressStream");
    unsigned (*is_error)(size_t) = dlsym(library, "ZSTD_isError");
    char piece[16384];
    for (size_t total = 0;;) {
        struct window made = {piece, sizeof piece, 0};
        if (is_error(step(stream, &made, &in)))
            return error_set(error, EINVAL, "its zstd data is damaged");
        if (made.used > room - total)
            return error_set(error, EFBIG, "it unpacks to more than the limit of %zu MiB", room >> 20);
        if (out)
            memcpy(out + total, piece, made.used);
        total += made.used;
        if (in.used == in.size && made.used < made.size)
            return (ssize_t)total;
    }
}

ssize_t zstd_unpack(const void *in, size_t size, void *out, size_t room, struct error *error)
{
    void *library = dlopen("libzstd.so.1", RTLD_NOW);
    if (!library)
        return error_set(error, ENOENT, "it is compressed with zstd, and libzstd.so.1 is not installed");
    void *(*create)(void) = dlsym(library, "ZSTD_createDStream");
    size_t (*destroy)(void *) = dlsym(library, "ZSTD_freeDStream");
    void *stream = create();
    ssize_t total = stream ? run(library, stream, (struct window){in, size, 0}, out, room, error)
                           : error_no_memory(error);
    destroy(stream);
    dlclose(library);
    return total;
}
