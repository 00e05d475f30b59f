/* Finds functions in a file that has no symbols, by the strings that they use and the calls that they make.
 */
#pragma once

#include "object/elf/sections.h"

struct code_range {
    uint64_t start, size;
};

typedef VECTOR(struct code_range) range_list;

static inline bool range_has(struct code_range range, uint64_t address)
{
    return address - range.start < range.size;
}

bool any_range_has(const range_list *ranges, uint64_t address);

/* One file, while the runtimes look at it in turn. */
struct file_search {
    struct sections *file;
    struct elf_section *texts, *code; /* .rodata and .text */
    struct sought_text {
        const char *rest;
        char first;
        uint64_t address;
    } latest;
};

/*
 * The address of the first copy of a text; 0 if there is none. Its first letter is apart, so that prof's own
 * module does not pass for a VM.
 */
uint64_t find_text(struct file_search *search, char first, const char *rest);
/* The function around an address, by its unwind entry. Empty if it has none. */
struct code_range function_at(struct object *object, uint64_t address);
/* The first function that loads an address, or that calls or jumps to it from outside. */
struct code_range find_user(const struct elf_section *code, uint64_t address);
struct code_range find_caller(const struct elf_section *code, struct code_range function);
/* Appends the functions that one jumps to, and those that it calls too if `calls`. */
void list_targets(struct object *object, struct code_range function, bool calls, range_list *targets);
/* Appends those whose addresses it takes. */
void list_pointers(struct object *object, struct code_range function, range_list *targets);
/* Whether a function loads an address. */
bool function_uses(struct object *object, struct code_range function, uint64_t address);
/* Appends the parts that a compiler has moved out of a function, as seldom run. */
void list_parts(struct object *object, struct code_range function, range_list *parts);
/* The function that some code is such a part of, if it jumps back there; else the code itself. */
struct code_range find_owner(struct object *object, struct code_range code);
