#include "object/dwarf/expression.h"

#include <dwarf.h>

#include "object/dwarf/cfi.h"

#define MAX_OPERANDS 16

static bool combine(uint8_t code, uint64_t *left, uint64_t right)
{
    switch (code) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_or:
        *left |= right;
        return true;
    case DW_OP_shl:
        *left <<= right & 63;
        return true;
    case DW_OP_shr:
        *left >>= right & 63;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

/* The operations that only push a value. One that needs a register which this frame has lost fails the input.
 */
static bool produce(uint8_t code, struct cursor *in, const struct unwind_state *state, uint64_t *value)
{
    if (code >= DW_OP_lit0 && code <= DW_OP_lit31) {
        *value = code - DW_OP_lit0;
    } else if (code >= DW_OP_const1u && code <= DW_OP_const8s) {
        size_t size = 1U << ((code - DW_OP_const1u) / 2);
        *value = (code - DW_OP_const1u) % 2 ? (uint64_t)cursor_signed(in, size) : cursor_unsigned(in, size);
    } else if (code == DW_OP_constu || code == DW_OP_consts) {
        *value = cursor_leb(in, code == DW_OP_consts);
    } else if ((code >= DW_OP_breg0 && code <= DW_OP_breg31) || code == DW_OP_bregx) {
        unsigned number = cfi_register(code == DW_OP_bregx ? cursor_uleb(in) : (uint64_t)code - DW_OP_breg0);
        bool known = number < UW_REGISTERS && state->known & UW_BIT(number);
        *value = cursor_leb(in, true) + (known ? state->regs[number] : 0);
        in->failed |= !known;
    } else {
        return false;
    }
    return true;
}

enum walk_status expression_evaluate(struct cursor expression, const struct unwind_state *state,
                                     struct stack_copy *stack, uint64_t *result)
{
    uint64_t operands[MAX_OPERANDS];
    size_t count = 0;
    while (expression.at < expression.end && !expression.failed) {
        uint8_t code = (uint8_t)cursor_unsigned(&expression, 1);
        if (count < MAX_OPERANDS && produce(code, &expression, state, &operands[count])) {
            count++;
        } else if (count && code == DW_OP_deref) {
            if (stack_copy_read(stack, operands[count - 1], &operands[count - 1]))
                return STATUS_UNREADABLE_MEMORY;
        } else if (count && code == DW_OP_plus_uconst) {
            operands[count - 1] += cursor_uleb(&expression);
        } else if (count > 1 && combine(code, &operands[count - 2], operands[count - 1])) {
            count--;
        } else {
            return STATUS_UNSUPPORTED_RULE;
        }
    }
    if (expression.failed || !count)
        return STATUS_UNSUPPORTED_RULE;
    *result = operands[count - 1];
    return STATUS_WALKING;
}
