/* A Lua function has no name of its own. Like a traceback, this goes by where its caller got it from. */
#pragma once

#include "runtime/lua_common/prototype.h"

enum name_rank {
    NAME_NONE,
    NAME_OF_ROLE,   /* what this caller uses it for: a parameter, a variable, an iterator or a metamethod */
    NAME_OF_PLACE,  /* where it is kept: an upvalue, a field or a global */
    NAME_OF_ORIGIN, /* the local that it was defined as, or its place in a module */
};

struct call_name {
    const char *text; /* NULL if the code does not say */
    enum name_rank rank;
    enum { FROM_ELSEWHERE, FROM_UPVALUE, FROM_FIELD, FROM_DEFINITION } source;
    uint32_t index; /* of the upvalue, or of the constant that is the key or the prototype */
};

/* What an instruction calls the function that it runs. */
struct call_name call_site_name(const struct prototype *caller, uint32_t pc);
/* Whether it is a plain call, which PUC-Rio's interpreters make without entering themselves again. */
bool call_site_is_plain(const struct prototype *caller, uint32_t pc);
bool call_site_is_return(const struct prototype *function, uint32_t pc);
