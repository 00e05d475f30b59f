/* The functions of VMs, as images that frames can point to long after their process has exited. */
#pragma once

#include "process/image.h"

/* Zeroed, it is empty. */
struct functions {
    struct table by_content;
    size_t kept_at_sweep;
};

/* Borrowed until the next sweep; NULL when memory runs out. `kind` is a literal. `file` is "" if it has none.
 */
struct image *functions_get(struct functions *functions, const char *kind, const char *name,
                            const char *file);
/* Now and then drops those that no frame has. */
void functions_sweep(struct functions *functions);
void functions_free(struct functions *functions);
