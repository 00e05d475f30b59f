/* The names and lines of a VM's methods. */
#pragma once

#include "runtime/hotspot/reading.h"
#include "runtime/weave.h"

struct hs_line {
    uint32_t bytecode, line;
};

struct hs_method {
    struct store_frame frame; /* holds its image */
    VECTOR(struct hs_line) lines;
};

/* With an identity of 0, the one that is there now. NULL if it has gone. It lasts until hs_methods_clear. */
const struct hs_method *hs_methods_get(struct hs_vm *vm, struct hs_reader *reader, uint64_t address,
                                       uint32_t identity, struct weaving *weaving);
struct store_frame hs_method_frame(const struct hs_method *method, uint32_t bytecode);
void hs_methods_clear(struct hs_vm *vm);
