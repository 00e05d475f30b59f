/* The qualified names of a source file's functions, which code objects have only from 3.11 on. */
#pragma once

#include "base/vector.h"

/* A `def` or a `class`. */
struct py_scope {
    uint32_t first_line; /* of its first decorator, if it has one */
    uint32_t body_line, last_line;
    uint32_t indent;
    bool is_class;
    size_t parent; /* 1 + its index; 0 for none */
    char *name;    /* qualified */
};

typedef VECTOR(struct py_scope) py_scopes;

void py_scopes_parse(const char *source, py_scopes *scopes);
/* For the caller to free; NULL if it is the plain name, or the source does not have that function there. */
char *py_scopes_qualify(const py_scopes *scopes, const char *name, uint32_t first_line);
void py_scopes_free(py_scopes *scopes);
