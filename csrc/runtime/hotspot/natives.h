/* What the VM's own symbols tell: which threads collect and compile, and what its stubs are called. */
#pragma once

#include "runtime/hotspot/reading.h"
#include "runtime/weave.h"

/* Marks that work in a stack that has no Java frames. Returns which it is, or STATE_NONE. */
enum vm_state hs_mark_work(struct vm *vm, struct weaving *weaving);
/* The address of the name of the routine around an address in a blob of several; 0 if there is none. */
uint64_t hs_routine_name(struct vm *vm, struct hs_reader *reader, uint64_t address);
