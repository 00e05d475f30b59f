/* The names that functions have in a VM's loaded modules, such as table.sort. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "runtime/lua_common/memory.h"

struct module_field {
    uint64_t value;
    uint64_t node;        /* where the function was seen */
    uint64_t module, key; /* strings; the module is 0 for a global, and for a module that is a function */
};

/* Zeroed, with `global` set, it is ready. */
struct modules {
    uint64_t global;
    uint32_t instance;   /* its number in the process; 0 if it belongs to another copy of Lua */
    size_t vms_at_check; /* how many the process had when that was decided */
    VECTOR(struct module_field) fields;
    struct table by_value; /* 1 + an index of `fields` */
    struct table names;    /* those that have been read, by function */
    uint64_t next_survey;  /* surveys are kept to a small share of the time */
    bool is_outdated;      /* a function has been met that the last survey may have been too early for */
};

/* Lists the modules' functions again, if that is called for and not too soon. */
void modules_survey(struct modules *modules, struct vm_memory *memory);
/* NULL if the function is in no module. The name lasts until the next survey. */
const char *modules_name(struct modules *modules, struct vm_memory *memory, const struct vm_entry *entry);
void modules_free(struct modules *modules);
