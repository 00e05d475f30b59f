/* Tells the collector's and the compiler's work by the functions that their threads run. */
#pragma once

#include "runtime/hotspot/tables.h"
#include "runtime/weave.h"

/* Marks that work in a stack that has no Java frames. Returns which it is, or STATE_NONE. */
enum vm_state hs_mark_work(struct vm *vm, struct weaving *weaving);
