/* The pieces of code that a JIT compiler has announced, and since when each has been there. */
#pragma once

#include "base/table.h"
#include "base/vector.h"

struct jit_entry {
    uint64_t start, since_ns;
    uint32_t size, name; /* name: an offset in `names` */
};

/* A zeroed one is empty. Entries are numbered from 1, in the order they were added, and stay. */
struct jit_code {
    VECTOR(struct jit_entry) entries;
    VECTOR(char) names;
    VECTOR(struct jit_link) links;
    struct table pages; /* the newest link of each page */
    bool is_full;
};

void jit_code_add(struct jit_code *code, uint64_t start, uint64_t size, uint64_t since_ns, const char *name);
/* Announces the code that was at `from` again at another address. */
void jit_code_move(struct jit_code *code, uint64_t from, uint64_t to, uint64_t size, uint64_t since_ns);
/*
 * The number of the entry that held the address at that time. Code can run before it is announced, so
 * failing that it is the first that came later; or 0.
 */
uint32_t jit_code_find(const struct jit_code *code, uint64_t address, uint64_t time_ns);
void jit_code_free(struct jit_code *code);
