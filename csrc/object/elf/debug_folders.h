/* Folders of debug files or unstripped programs, under any names. A zeroed set is empty. */
#pragma once

#include "base/table.h"
#include "base/vector.h"

struct debug_folders {
    VECTOR(char *) paths;
    struct table files; /* by the hash of their build ids; filled at the first search */
    bool is_listed;
};

/* False when memory runs out. */
bool debug_folders_add(struct debug_folders *folders, const char *path);
void debug_folders_free(struct debug_folders *folders);
/* The path of the file that tells the most about a build, or NULL. */
const char *debug_folders_find(struct debug_folders *folders, const char *build_id);
