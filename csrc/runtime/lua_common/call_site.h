/* A Lua function has no name of its own. Like a traceback, this goes by where its caller got it from. */
#pragma once

#include "runtime/lua_common/prototype.h"

/* What an instruction calls the function that it runs. NULL if the code does not say. */
const char *call_site_name(const struct prototype *caller, uint32_t pc);
/* Whether it is a plain call, which PUC-Rio's interpreters make without entering themselves again. */
bool call_site_is_plain(const struct prototype *caller, uint32_t pc);
bool call_site_is_return(const struct prototype *function, uint32_t pc);
