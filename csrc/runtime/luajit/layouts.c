#include "runtime/luajit/layouts.h"

/* A prototype is one block: the "count" of its locals is the block's size, and that of its lines their span.
 */
const struct vm_layout luajit_layout = {
    .version = VM_LUAJIT,
    .tag = 9,
    .state = {.tag = 6, .status = 11, .global = 16, .call = 32, .first_call = 48, .stack = 56, .anchor = 80},
    .closure = {.kind = 10, .is_c = 0xff, .prototype = 32, .c_function = 40},
    .string = {.hash = 16, .length = 20},
    .prototype = {.tag = 7,
                  .size = 104,
                  .source = 64,
                  .first_line = 72,
                  .code = {0, 12, 4},
                  .constants = {32, 48, 8},
                  .locals = {96, 56, 0},
                  .upvalues = {88, 60, 0},
                  .lines = {80, 76, 0},
                  .fixed_words = 0x1f70},
};

const struct table_layout *luajit_table_layout(enum vm_version version, unsigned variant)
{
    static const struct table_layout layout = {272, 52, 40, 24, 8, 0};
    return version == VM_LUAJIT && !variant ? &layout : NULL;
}
