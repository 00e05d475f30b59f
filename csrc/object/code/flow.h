/* Where any one instruction of this machine sends control. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct flow {
    enum {
        FLOW_NEXT,
        FLOW_CALL,
        FLOW_JUMP,
        FLOW_BRANCH, /* a jump that may not be taken */
        FLOW_RETURN,
        FLOW_TRAP, /* nothing after it runs */
    } kind;
    uint8_t size;
    bool is_indirect;
    bool defies_probes; /* the kernel would refuse a probe on it, or run it wrongly */
    uint64_t target;    /* of an indirect one: the slot that holds it if that is fixed, or else 0 */
};

/* Decodes the instruction that `code` starts with, which is at `address`. False if there is none. */
bool flow_decode(const uint8_t *code, size_t size, uint64_t address, struct flow *flow);
