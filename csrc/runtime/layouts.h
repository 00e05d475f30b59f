/* Where each supported version keeps things, as built for a 64-bit machine with its default configuration. */
#pragma once

#include "vm.h"

const struct vm_layout *vm_layout_of(enum vm_version version);

/* What only user space reads: the registry, and the tables of loaded modules. */
struct table_layout {
    __u16 registry; /* in the global state */
    __u8 size;      /* the logarithm of the number of nodes; in LuaJIT, that number less one */
    __u8 nodes, node_size;
    __u8 key, key_tag; /* in a node, which begins with its value */
};

/* A version's variants, from 0; NULL past the last. */
const struct table_layout *table_layout_of(enum vm_version version, unsigned variant);
