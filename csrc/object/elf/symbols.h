/* The functions of one symbol table, .symtab or .dynsym. Names are read as they are needed. */
#pragma once

#include "base/ranges.h"
#include "object/elf/sections.h"

struct symbol {
    const char *name; /* may end in @VERSION */
    uint64_t start, size;
    uint8_t binding; /* STB_... */
    bool is_retired; /* a version kept only for programs that were linked long ago */
};

struct symbols {
    struct elf_section *table, *names, *versions;
    indexed_ranges ranges; /* each value is a symbol's number */
};

/* A NULL table gives an empty result. The table's file must outlive it. */
void symbols_load(struct symbols *symbols, struct elf_section *table);
void symbols_free(struct symbols *symbols);
/*
 * The function that holds the address, by its most public name. One without a size, as in hand-written
 * assembly, is bounded by the unwind entries of `code`, the file that holds the code.
 */
bool symbols_find(struct symbols *symbols, struct object *code, uint64_t address, struct symbol *symbol);
/* The function at a position, from 0 to ranges.count - 1. False if it has no name. */
bool symbols_get(struct symbols *symbols, size_t position, struct symbol *symbol);
/* Visits a table's variables, from *cursor = 0. They are not indexed. */
bool symbols_next_variable(struct elf_section *table, size_t *cursor, struct symbol *symbol,
                           bool *is_of_thread);
/* The name of any entry of a table, by its number. */
const char *symbols_entry_name(struct elf_section *table, uint64_t number);
