#include "runtime/lua/layouts.h"

#include <stddef.h>

static const struct vm_layout lua51 = {
    .version = VM_LUA51,
    .tag = 8,
    .state = {.tag = 8,
              .status = 10,
              .global = 32,
              .call = 40,
              .pc = 48,
              .stack = 64,
              .first_call = 80,
              .anchor = 168},
    /* In place of flags it has a count of tail calls. */
    .call = {.function = 8, .pc = 24, .size = 40, .flags = 36, .is_tail = ~0U},
    .closure = {.kind = 10, .is_c = 0xff, .prototype = 32, .c_function = 32},
    .string = {.hash = 12, .length = 16},
    .prototype = {.tag = 9,
                  .size = 120,
                  .source = 64,
                  .first_line = 96,
                  .code = {24, 80, 4},
                  .constants = {16, 76, 16},
                  .locals = {48, 92, 16},
                  .upvalues = {56, 72, 8},
                  .lines = {40, 84, 4},
                  .fixed_words = 0x1ffc},
};

static const struct vm_layout lua53 = {
    .version = VM_LUA53,
    .tag = 8,
    .state = {.tag = 8, .status = 12, .global = 24, .call = 32, .stack = 56, .anchor = 88, .first_call = 96},
    .call = {.previous = 16,
             .pc = 40,
             .size = 72,
             .flags = 66,
             .is_hooked = 4,
             .is_fresh = 8,
             .is_tail = 32,
             .is_finalizing = 256},
    .closure = {.kind = 8, .is_c = 0x20, .prototype = 24, .c_function = 24},
    .string = {.short_length = 11, .hash = 12, .length = 16},
    .prototype = {.tag = 9,
                  .size = 120,
                  .source = 104,
                  .first_line = 40,
                  .code = {56, 24, 4},
                  .constants = {48, 20, 16},
                  .locals = {80, 36, 16},
                  .upvalues = {88, 16, 16},
                  .lines = {72, 28, 4},
                  .fixed_words = 0x2ffc},
};

/* From 5.4.3 on. */
static const struct vm_layout lua54 = {
    .version = VM_LUA54,
    .tag = 8,
    .state = {.tag = 8, .status = 10, .global = 24, .call = 32, .stack = 48, .anchor = 88, .first_call = 96},
    .call = {.previous = 16,
             .pc = 32,
             .size = 64,
             .flags = 62,
             .is_c = 2,
             .is_fresh = 4,
             .is_hooked = 8,
             .is_tail = 32,
             .is_finalizing = 128},
    .closure = {.kind = 8, .is_c = 0x20, .prototype = 24, .c_function = 24},
    .string = {.short_length = 11, .hash = 12, .length = 16},
    .prototype = {.tag = 10,
                  .size = 128,
                  .source = 112,
                  .first_line = 44,
                  .code = {64, 24, 4},
                  .constants = {56, 20, 16},
                  .locals = {104, 36, 16},
                  .upvalues = {80, 16, 16},
                  .lines = {88, 28, 1},
                  .line_marks = {96, 40, 8},
                  .fixed_words = 0x7ffc},
};

const struct vm_layout *puc_layout(enum vm_version version)
{
    static const struct vm_layout *const layouts[] = {NULL, &lua51, &lua53, &lua54};
    return layouts[version];
}

const struct table_layout *puc_table_layout(enum vm_version version, unsigned variant)
{
    static const struct table_layout layouts[][2] = {
        /* Redis adds a field to each table. */
        [VM_LUA51] = {{160, 11, 32, 40, 16, 24}, {160, 16, 40, 40, 16, 24}},
        [VM_LUA53] = {{64, 11, 24, 32, 16, 24}},
        [VM_LUA54] = {{64, 11, 24, 24, 16, 9}},
    };
    return variant < 2 && layouts[version][variant].registry ? &layouts[version][variant] : NULL;
}
