/* Which VMs a file holds. Any thread may ask, and the first to do so searches. */
#pragma once

#include <pthread.h>

#include "runtime/runtime.h"

struct findings {
    pthread_mutex_t lock;
    atomic_bool is_searched;
    bool is_known; /* to the drain thread, which has acted on it */
    bool has_vm;
    struct vm_file *files[MAX_RUNTIMES]; /* by runtime */
};

/* Those of an ELF image; NULL if nobody has wondered yet. */
static inline struct findings *findings_of(const struct image *image)
{
    return image && image->kind == IMAGE_ELF ? image->names : NULL;
}

/* For the drain thread. NULL when memory runs out. */
struct findings *findings_add(struct image *image);
/* The image has findings. They are complete when this returns. */
const struct findings *findings_search(const struct image *image);
