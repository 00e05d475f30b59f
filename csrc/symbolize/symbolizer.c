#include "symbolize/symbolizer.h"

#include <stdlib.h>

#include "base/clock.h"
#include "symbolize/native.h"

#define MAX_FILES 128
#define MAX_RESIDENT (256 << 20)
/* A file in use stays whatever its size: to drop it would be to inflate it again for the next address. */
#define IN_USE_NS (5 * NS_PER_SECOND)
#define CHECK_NS (NS_PER_MS / 4)

struct cached_file {
    struct native_file *file;
    uint64_t used_at_ns; /* to within CHECK_NS */
};

struct symbolizer *symbolizer_new(enum detail detail)
{
    struct symbolizer *symbolizer = calloc(1, sizeof *symbolizer);
    if (symbolizer)
        symbolizer->detail = detail;
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    for (size_t i = 0; i < symbolizer->files.count; i++)
        native_file_close(symbolizer->files.items[i].file);
    free(symbolizer->files.items);
    debug_search_free(&symbolizer->search);
    kernel_names_free(&symbolizer->kernel);
    free(symbolizer);
}

struct kernel_log *symbolizer_kernel_log(struct symbolizer *symbolizer)
{
    if (!symbolizer->kernel.log)
        symbolizer->kernel.log = kernel_log_new();
    return symbolizer->kernel.log;
}

uint64_t symbolizer_resident(const struct symbolizer *symbolizer)
{
    uint64_t total = 0;
    for (size_t i = 0; i < symbolizer->files.count; i++)
        total += native_file_resident(symbolizer->files.items[i].file);
    return total;
}

/* Of the files that lie idle, drops those that no one else holds, and those past the memory limit. */
static void tidy(struct symbolizer *symbolizer, uint64_t now)
{
    size_t kept = 0;
    uint64_t resident = 0;
    for (size_t i = 0; i < symbolizer->files.count; i++) {
        struct cached_file cached = symbolizer->files.items[i];
        resident += native_file_resident(cached.file);
        if (i && now - cached.used_at_ns > IN_USE_NS &&
            (resident > MAX_RESIDENT || native_file_is_orphan(cached.file)))
            native_file_close(cached.file);
        else
            symbolizer->files.items[kept++] = cached;
    }
    symbolizer->files.count = kept;
    symbolizer->tidied_at_ns = now;
}

static bool is_same_file(const struct object *a, const struct object *b)
{
    return a == b ||
           (memcmp(&a->identity, &b->identity, sizeof a->identity) == 0 && strcmp(a->path, b->path) == 0);
}

struct native_file *symbolizer_file(struct symbolizer *symbolizer, struct object *object)
{
    size_t at = 0;
    while (at < symbolizer->files.count &&
           !is_same_file(native_file_object(symbolizer->files.items[at].file), object))
        at++;
    if (at == symbolizer->files.count) {
        if (at == MAX_FILES)
            native_file_close(symbolizer->files.items[at = --symbolizer->files.count].file);
        struct native_file *opened =
            native_file_open(object, &symbolizer->search, symbolizer->detail == DETAIL_LINES);
        if (!opened || !vector_push(&symbolizer->files, (struct cached_file){opened, 0})) {
            native_file_close(opened);
            return NULL;
        }
    }
    struct cached_file *files = symbolizer->files.items, cached = files[at];
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (now - cached.used_at_ns > CHECK_NS) {
        native_file_check(cached.file);
        cached.used_at_ns = now;
    }
    memmove(files + 1, files, at * sizeof *files);
    files[0] = cached;
    if (now - symbolizer->tidied_at_ns > NS_PER_SECOND)
        tidy(symbolizer, now);
    return cached.file;
}

void symbolizer_name_native(struct symbolizer *symbolizer, struct object *object, uint64_t address,
                            struct answer *answer)
{
    answer_reset(answer, object->name, address, "not looked up");
    /* Without a build id nothing could tell later which file it was, and the vDSO is in no file. */
    if (symbolizer->detail == DETAIL_ADDRESSES && object->build_id[0] && object->path[0] != '[')
        return;
    struct native_file *file = symbolizer_file(symbolizer, object);
    if (file)
        native_file_name(file, address, answer);
}

void symbolizer_name_jit(struct symbolizer *symbolizer, struct jit_source *source, uint64_t address,
                         uint64_t place, struct answer *answer)
{
    jit_source_name(source, address, place, answer, symbolizer->jit_name, sizeof symbolizer->jit_name);
}

bool symbolizer_address_of(struct symbolizer *symbolizer, struct object *object, const char *name,
                           uint64_t *address)
{
    struct native_file *file = symbolizer_file(symbolizer, object);
    return file && native_file_address_of(file, name, address);
}
