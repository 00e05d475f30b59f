/* Where the Lua VMs of csrc/runtime meet a sample on its way through the drain. */
#pragma once

#include "sampler/drain.h"

/* Finishes a sample's native walk, and gives it the Lua frames that it came without. */
void lua_frames_finish_walk(struct drain *drain, struct process *process, struct raw_sample *sample);
