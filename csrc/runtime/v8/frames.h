/* Gives each of V8's native frames the functions that it stands for. */
#pragma once

#include "runtime/v8/code.h"

void v8_name_frames(const struct v8_naming *naming, struct vm *vm, struct vm_section section);
