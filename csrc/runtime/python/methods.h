/* What Python calls the built-in functions of a file, from the tables in its data. That needs no symbols. */
#pragma once

#include "base/table.h"
#include "object/elf/sections.h"

/* Maps the address of each to its name, which may be empty. */
void py_methods_read(struct sections *file, struct table *names);
void py_methods_free(struct table *names);
