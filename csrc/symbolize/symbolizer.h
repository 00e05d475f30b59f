/* Names addresses, and keeps what it has read of each file within bounds. For one thread. */
#pragma once

#include "object/object.h"
#include "symbolize/answer.h"
#include "symbolize/jit.h"

struct symbolizer;

struct symbolizer *symbolizer_new(void);
void symbolizer_free(struct symbolizer *symbolizer);

void symbolizer_name_native(struct symbolizer *symbolizer, struct object *object, uint64_t address,
                            struct answer *answer);
void symbolizer_name_kernel(struct symbolizer *symbolizer, uint64_t address, struct answer *answer);
void symbolizer_name_jit(struct symbolizer *symbolizer, struct jit_source *source, uint64_t address,
                         uint32_t version, struct answer *answer);
