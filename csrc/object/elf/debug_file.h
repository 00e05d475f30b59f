/*
 * Finds the files that hold another's symbols. A path that a file names is followed only inside the root of
 * the process that mapped it. Each search returns NULL, or sections for the caller to close.
 */
#pragma once

#include "object/elf/debug_folders.h"
#include "object/elf/debuginfod.h"
#include "object/elf/sections.h"

struct debug_search {
    struct debug_folders folders; /* the user's */
    struct debuginfod servers;
};

void debug_search_free(struct debug_search *search);

/* By build id alone: in the user's folders, the system's (inside `root` too, unless it is -1), on servers. */
struct sections *debug_file_by_id(struct debug_search *search, int root, const char *build_id);
/* By build id, then by .gnu_debuglink. *refused is set if a file of another build was in the right place. */
struct sections *debug_file_find(struct debug_search *search, struct sections *code, bool *refused);
/* MiniDebugInfo: the xz-compressed file in .gnu_debugdata. */
struct sections *debug_file_embedded(struct sections *code);
/* The file that dwz made, from .gnu_debugaltlink or .debug_sup. */
struct sections *debug_file_find_shared(struct debug_search *search, struct sections *debug);
/* A .dwp package, and a .dwo file. Their units carry ids, which the caller checks. */
struct sections *debug_file_find_package(struct debug_search *search, const struct object *code);
struct sections *debug_file_find_split(struct debug_search *search, const struct object *code,
                                       const char *folder, const char *name);
