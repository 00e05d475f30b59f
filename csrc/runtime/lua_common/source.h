/* The name that a function's source gives it. Unlike a caller's, it is the same in every sample and every
 * run. */
#pragma once

#include "runtime/lua_common/prototype.h"

/* The chunk that was last read. Zeroed, it has none. */
struct source {
    char name[MAX_VM_TEXT];
    uint64_t string, read_at;
    char *text; /* NULL if it could not be read */
};

/* The memory's latest prototype is this one. For the caller to free; NULL if its line defines no such name.
 */
char *source_name(struct source *source, const struct prototype *prototype, struct vm_memory *memory);
