/* Where each supported release keeps things, as built for a 64-bit machine with its default configuration. */
#pragma once

#include "runtime/lua_heap/layout.h"
#include "runtime/references.h"

/* False if the file is of no release that is known. */
bool puc_find_layout(struct file_search *search, struct vm_layout *layout);
const struct table_layout *puc_table_layout(const struct vm_layout *layout, unsigned variant);
const struct heap_layout *puc_heap_layout(const struct vm_layout *layout, unsigned variant);
const struct bytecode *puc_bytecode(const struct vm_layout *layout);
/* That of a version's latest release, for tests. */
struct vm_layout puc_latest_layout(enum vm_version version);
