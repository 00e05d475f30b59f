/* C++ and Rust names as people write them. */
#pragma once

#define MAX_NAME_SIZE 8192

struct readable_name {
    char full[MAX_NAME_SIZE];
    char brief[MAX_NAME_SIZE]; /* without parameters and template arguments; empty if it is the same */
};

/* Also drops a symbol's version. A name that cannot be demangled stays as it is. */
void demangle(const char *symbol, struct readable_name *name);
