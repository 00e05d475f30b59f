/* Works out a frame pointer that nothing has saved, for a thread of which only the sp and the pc are known.
 */
#pragma once

#include "object/unwind/rules.h"

/* Of a frame that has made a call, and whose rule needs it. Leaves the state as it is if that is not certain.
 */
void frame_pointer_recover(struct rules *rules, uint64_t bias, struct unwind_state *state,
                           struct stack_copy *stack);
