/* Everything that names the code of one ELF file, each source read when it is first needed. */
#pragma once

#include "object/code/inferred.h"
#include "object/elf/debug_file.h"
#include "object/elf/symbols.h"
#include "symbolize/answer.h"

struct native_file;

/* `search` must outlive the result. NULL when memory runs out. */
struct native_file *native_file_open(struct object *object, struct debug_search *search, bool lines);
void native_file_close(struct native_file *file);
struct object *native_file_object(const struct native_file *file);
/* Whether no one else holds its object, so that no process that is being sampled maps it. */
bool native_file_is_orphan(const struct native_file *file);
/* The bytes that it holds in memory. */
uint64_t native_file_resident(const struct native_file *file);
/* Looks whether the file has been overwritten; from then on it names nothing. */
void native_file_check(struct native_file *file);
/* Fills in an answer that has been reset. */
void native_file_name(struct native_file *file, uint64_t address, struct answer *answer);
/* The address of a function, by its symbol or its demangled name. */
bool native_file_address_of(struct native_file *file, const char *name, uint64_t *address);
/* Likewise a variable. A global one comes before a static one. */
bool native_file_variable(struct native_file *file, const char *name, struct symbol *found,
                          bool *is_of_thread);
/* Visits the symbol of each function, from *cursor = 0. */
bool native_file_next_symbol(struct native_file *file, size_t *cursor, struct symbol *symbol);
struct inferred *native_file_inferred(struct native_file *file);
/* The symbol around an address; zeroed if there is none. */
struct symbol native_file_symbol(struct native_file *file, uint64_t address);
/* The name of the function that the PLT's stub at an address calls, or that a slot of the GOT holds; or NULL.
 */
const char *native_file_import(struct native_file *file, uint64_t address, bool is_slot);
