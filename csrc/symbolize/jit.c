#include "symbolize/jit.h"

#include <stdatomic.h>
#include <stdlib.h>

struct jit_source {
    atomic_int references;
    pid_t pid;
};

struct jit_source *jit_source_new(pid_t pid)
{
    struct jit_source *source = calloc(1, sizeof *source);
    if (source) {
        source->references = 1;
        source->pid = pid;
    }
    return source;
}

struct jit_source *jit_source_ref(struct jit_source *source)
{
    if (source)
        atomic_fetch_add(&source->references, 1);
    return source;
}

void jit_source_unref(struct jit_source *source)
{
    if (source && atomic_fetch_sub(&source->references, 1) == 1)
        free(source);
}

void jit_source_add_dump(struct jit_source *source, const char *path)
{
    (void)source, (void)path;
}

uint32_t jit_source_version(struct jit_source *source, uint64_t address, uint64_t time_ns)
{
    (void)source, (void)address, (void)time_ns;
    return 0;
}
