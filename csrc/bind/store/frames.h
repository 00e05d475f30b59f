/* A frame of a session's totals, as Lua's tables. */
#pragma once

#include "bind/naming.h"
#include "sampler/totals.h"

struct vm_file;

/* Pushes the list of frames that it stands for, outermost first. */
void bind_push_stored_frames(lua_State *L, struct symbolizer *symbolizer, const struct store_frame *frame);
/* Pushes the name of the note that belongs under a frame that is FRAME_UNSEARCHED; NULL if none does. */
const struct vm_file *bind_push_early_note(lua_State *L, const struct store_frame *frame);
