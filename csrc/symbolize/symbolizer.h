/* Names addresses, and keeps what it has read of each file within bounds. For one thread. */
#pragma once

#include "object/elf/debug_file.h"
#include "symbolize/answer.h"
#include "symbolize/jit.h"
#include "symbolize/kernel.h"

/* How much is looked up for an address in a file. */
enum detail {
    DETAIL_ADDRESSES, /* nothing: it is to be named later */
    DETAIL_FUNCTIONS,
    DETAIL_LINES, /* and inlined calls */
};

struct symbolizer {
    enum detail detail;
    struct debug_search search;
    struct kernel_names kernel;
    VECTOR(struct cached_file) files; /* the most recently used first */
    uint64_t tidied_at_ns;
    char jit_name[2048];
};

/* Set up `search` and `kernel` before the first question. NULL when memory runs out. */
struct symbolizer *symbolizer_new(enum detail detail);
void symbolizer_free(struct symbolizer *symbolizer);
/* Where to tell it of code that appears in the kernel. Another thread takes a reference of its own. */
struct kernel_log *symbolizer_kernel_log(struct symbolizer *symbolizer);

void symbolizer_name_native(struct symbolizer *symbolizer, struct object *object, uint64_t address,
                            struct answer *answer);
void symbolizer_name_jit(struct symbolizer *symbolizer, struct jit_source *source, uint64_t address,
                         uint64_t place, struct answer *answer);
bool symbolizer_address_of(struct symbolizer *symbolizer, struct object *object, const char *name,
                           uint64_t *address);
/* The bytes that it holds for files. */
uint64_t symbolizer_resident(const struct symbolizer *symbolizer);
/* Borrowed until the next call. NULL when memory runs out. */
struct native_file *symbolizer_file(struct symbolizer *symbolizer, struct object *object);
