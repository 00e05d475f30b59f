/* The signs that a fiber's stack ends, where no unwind table says so. */
#pragma once

#include "object/unwind/rules.h"

/* Whether a return address follows a call, or may: true if the code cannot be read. */
bool roots_follows_call(const struct object *object, uint64_t address);
/* Whether no path leads back from the frame that an address stands for. False if that is not certain. */
bool roots_never_returns(struct rules *rules, uint64_t address);
/* Whether a return address was left by no call, and is the start of a function that never returns. */
bool roots_is_planted(struct rules *rules, uint64_t address);
