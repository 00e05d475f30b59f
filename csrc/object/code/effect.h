/*
 * What one instruction does to the stack pointer and to the registers that lead to the caller.
 * effect_x86.c and effect_arm64.c each implement this.
 */
#pragma once

#include "object/code/flow.h"

enum register_use {
    USE_NONE,
    USE_STORED,  /* on the stack */
    USE_LOADED,  /* from the stack */
    USE_POINTED, /* it is set to a place on the stack */
    USE_OVERWRITTEN,
};

struct effect {
    struct flow flow;
    int32_t growth; /* what it takes from the stack pointer */
    struct register_effect {
        uint8_t use;
        int32_t place; /* from the stack pointer as it was */
    } fp, link;
    bool sets_sp; /* to something else than itself and a constant */
    bool is_padding, is_system_call;
};

/* Decodes the instruction that `code` starts with, which is at `address`. False if there is none. */
bool effect_decode(const uint8_t *code, size_t size, uint64_t address, struct effect *effect);
