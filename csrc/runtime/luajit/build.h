/*
 * What differs between the builds and forks of LuaJIT is read from the file: offsets from the instructions
 * of its interpreter, which is written by hand and changes seldom, and opcodes from its own table of them.
 */
#pragma once

#include "runtime/lua_common/detect.h"

/* Fills in the interpreter, the layout and the IR's roles, or else the problem. */
void build_examine(struct file_search *search, struct vm_code *found);
