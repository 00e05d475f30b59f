/* Where a VM says how virtual threads lie in the heap. Only its symbols tell, and not its tables. */
#pragma once

#include "runtime/hotspot/tables.h"

void hs_find_chunk_variables(const struct vm *vm, struct hs_details *details);
