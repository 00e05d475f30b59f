#include "object/dwarf/cfi.h"

#include <dwarf.h>

#if defined(__x86_64__)
enum { DWARF_FP = 6, DWARF_AUX = 3 };
#else
enum { DWARF_FP = 29, DWARF_AUX = 30 };
#endif

unsigned cfi_register(uint64_t dwarf_number)
{
#if defined(__x86_64__)
    static const uint8_t numbers[] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16};
    return dwarf_number < sizeof numbers ? numbers[dwarf_number] : UW_REGISTERS;
#else
    return dwarf_number <= UW_PC ? (unsigned)dwarf_number : UW_REGISTERS;
#endif
}

static void set_place(struct cfi_reader *reader, uint64_t number, struct cfi_place place)
{
    if (number == reader->fde->return_register)
        reader->row.ra = place;
    if (number == DWARF_FP)
        reader->row.fp = place;
    if (number == DWARF_AUX)
        reader->row.aux = place;
}

static int64_t scaled(const struct cfi_reader *reader, uint64_t factor)
{
    return (int64_t)(factor * (uint64_t)reader->fde->data_align);
}

static void set_offset(struct cfi_reader *reader, uint64_t number, uint64_t factor)
{
    set_place(reader, number, (struct cfi_place){.how = CFI_OFFSET, .value = scaled(reader, factor)});
}

static void restore(struct cfi_reader *reader, uint64_t number)
{
    const struct cfi_row *initial = &reader->initial;
    set_place(reader, number,
              number == DWARF_FP    ? initial->fp
              : number == DWARF_AUX ? initial->aux
                                    : initial->ra);
}

static struct cursor read_block(struct cursor *in)
{
    return cursor_take(in, cursor_uleb(in));
}

/* The instructions whose first operand is the register that they place. */
static bool place_register(struct cfi_reader *reader, uint8_t code)
{
    struct cursor *in = &reader->program;
    uint64_t number = cursor_uleb(in);
    switch (code) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        set_offset(reader, number, cursor_leb(in, code == DW_CFA_offset_extended_sf));
        return true;
    case DW_CFA_restore_extended:
        restore(reader, number);
        return true;
    case DW_CFA_undefined:
    case DW_CFA_same_value:
        set_place(reader, number,
                  (struct cfi_place){.how = code == DW_CFA_undefined ? CFI_UNDEFINED : CFI_SAME});
        return true;
    case DW_CFA_register:
        set_place(reader, number, (struct cfi_place){.how = CFI_REGISTER, .value = (int64_t)cursor_uleb(in)});
        return true;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        set_place(
            reader, number,
            (struct cfi_place){code == DW_CFA_expression ? CFI_EXPRESSION : CFI_OTHER, 0, read_block(in)});
        return true;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        cursor_uleb(in);
        set_place(reader, number, (struct cfi_place){.how = CFI_OTHER});
        return true;
    default:
        return false;
    }
}

/* Runs an instruction that changes the row. */
static bool change_row(struct cfi_reader *reader, uint8_t code)
{
    struct cursor *in = &reader->program;
    struct cfi_row *row = &reader->row;
    switch (code & 0xc0 ? code & 0xc0 : code) {
    case DW_CFA_offset:
        set_offset(reader, code & 0x3f, cursor_uleb(in));
        return true;
    case DW_CFA_restore:
        restore(reader, code & 0x3f);
        return true;
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register:
        row->cfa_register = cursor_uleb(in);
        row->cfa_expression.at = NULL;
        if (code != DW_CFA_def_cfa_register)
            row->cfa_offset =
                code == DW_CFA_def_cfa ? (int64_t)cursor_uleb(in) : scaled(reader, cursor_leb(in, true));
        return true;
    case DW_CFA_def_cfa_offset:
        row->cfa_offset = (int64_t)cursor_uleb(in);
        return true;
    case DW_CFA_def_cfa_offset_sf:
        row->cfa_offset = scaled(reader, cursor_leb(in, true));
        return true;
    case DW_CFA_def_cfa_expression:
        row->cfa_expression = read_block(in);
        return true;
    case DW_CFA_remember_state:
        if (reader->saved_count == CFI_SAVED_STATES)
            return false;
        reader->saved[reader->saved_count++] = *row;
        return true;
    case DW_CFA_restore_state:
        if (!reader->saved_count)
            return false;
        *row = reader->saved[--reader->saved_count];
        return true;
    case DW_CFA_GNU_args_size:
        cursor_uleb(in);
        return true;
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* return addresses are always masked */
        return true;
    default:
        return place_register(reader, code);
    }
}

/* Runs up to the next change of address, and returns how far that is: UINT64_MAX at the end, 0 on failure. */
static uint64_t run(struct cfi_reader *reader)
{
    struct cursor *in = &reader->program;
    while (!in->failed && in->at < in->end) {
        uint8_t code = (uint8_t)cursor_unsigned(in, 1);
        uint64_t steps = 0;
        if ((code & 0xc0) == DW_CFA_advance_loc)
            steps = code & 0x3f;
        else if (code >= DW_CFA_advance_loc1 && code <= DW_CFA_advance_loc4)
            steps = cursor_unsigned(in, 1U << (code - DW_CFA_advance_loc1));
        else if (!change_row(reader, code))
            in->failed = true;
        if (steps)
            return steps * reader->fde->code_align;
    }
    return in->failed ? 0 : UINT64_MAX;
}

void cfi_start(struct cfi_reader *reader, const struct fde *fde)
{
    reader->fde = fde;
    reader->program = fde->initial;
    reader->end = fde->start;
    reader->row = reader->initial = (struct cfi_row){.cfa_register = UINT64_MAX};
    reader->saved_count = 0;
    bool sound = run(reader) == UINT64_MAX;
    reader->initial = reader->row;
    reader->program = fde->program;
    reader->program.failed = !sound;
}

bool cfi_next(struct cfi_reader *reader)
{
    uint64_t left = reader->fde->end - reader->end, length = left ? run(reader) : 0;
    reader->start = reader->end;
    reader->end += length < left ? length : left;
    return length > 0;
}

/* Reads "register plus constant" from the start of an expression. */
static bool read_base(struct cursor *expression, uint64_t *number, int64_t *offset)
{
    *number = cursor_unsigned(expression, 1) - DW_OP_breg0;
    *offset = cursor_sleb(expression);
    return !expression->failed && *number < 32;
}

/* Recognizes the two expressions that are common: a stored stack pointer, and the linker's for the PLT. */
static bool simplify_cfa(struct cursor expression, struct unwind_rule *rule, uint64_t *number,
                         int64_t *offset)
{
    if (!read_base(&expression, number, offset))
        return false;
    const uint8_t *rest = expression.at;
    static const uint8_t plt_head[] = {DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and};
    static const uint8_t plt_tail[] = {DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus};
    if (expression.end - rest == 9 && memcmp(rest, plt_head, 4) == 0 && memcmp(rest + 5, plt_tail, 4) == 0) {
        rule->flags |= CFA_IN_PLT;
        rule->addend = (int16_t)(rest[4] - DW_OP_lit0);
        return rest[4] >= DW_OP_lit0 && rest[4] <= DW_OP_lit15;
    }
    if (cursor_unsigned(&expression, 1) != DW_OP_deref)
        return false;
    uint64_t addend = 0;
    if (expression.at < expression.end)
        addend = cursor_unsigned(&expression, 1) == DW_OP_plus_uconst ? cursor_uleb(&expression) : UINT64_MAX;
    rule->flags |= CFA_INDIRECT;
    rule->addend = (int16_t)(addend & INT16_MAX);
    return addend <= INT16_MAX && expression.at == expression.end && !expression.failed;
}

static enum rule_place simplify_place(struct cfi_place place, int64_t limit, int32_t *offset)
{
    uint64_t base;
    enum rule_place where = place.how == CFI_SAME ? PLACE_SAME : PLACE_LOST;
    if (place.how == CFI_OFFSET)
        where = PLACE_AT_CFA;
    else if (place.how == CFI_EXPRESSION && read_base(&place.expression, &base, &place.value) &&
             base == DWARF_FP && place.expression.at == place.expression.end)
        where = PLACE_AT_FP;
    if (place.value < -limit || place.value > limit)
        where = PLACE_LOST;
    *offset = where == PLACE_AT_CFA || where == PLACE_AT_FP ? (int32_t)place.value : 0;
    return where;
}

struct unwind_rule cfi_rule(const struct cfi_row *row)
{
    const struct unwind_rule unsupported = {.kind = RULE_STOP, .status = STATUS_UNSUPPORTED_RULE};
    if (row->ra.how == CFI_UNDEFINED)
        return (struct unwind_rule){.kind = RULE_STOP, .status = STATUS_COMPLETE};
    struct unwind_rule rule = {.kind = RULE_CFA};
    uint64_t number = row->cfa_register;
    int64_t offset = row->cfa_offset;
    if (row->cfa_expression.at && !simplify_cfa(row->cfa_expression, &rule, &number, &offset))
        return (struct unwind_rule){.kind = RULE_ASK};
    rule.cfa_register = (uint8_t)cfi_register(number);
    if (rule.cfa_register == UW_REGISTERS || offset < INT32_MIN || offset > INT32_MAX)
        return unsupported;
    rule.cfa_offset = (int32_t)offset;

    if (row->ra.how == CFI_REGISTER || (row->ra.how == CFI_SAME && !UW_CALL_PUSH)) {
        rule.flags |= RA_IN_REGISTER;
        rule.ra = (int32_t)cfi_register(row->ra.how == CFI_SAME ? DWARF_AUX : (uint64_t)row->ra.value);
    } else if (simplify_place(row->ra, INT32_MAX, &rule.ra) != PLACE_AT_CFA) {
        return unsupported;
    }
    /* The C library's resolver on arm64 leaves out of its CFA the two words that the PLT has pushed. */
    if (!UW_CALL_PUSH && !rule.flags && rule.ra == 8 && rule.cfa_offset < INT32_MAX - 16) {
        rule.cfa_offset += 16;
        rule.ra -= 16;
    }
    /* A call overwrites the link register, so a caller's is never needed. */
    int32_t aux = 0;
    enum rule_place aux_place = UW_CALL_PUSH ? simplify_place(row->aux, INT16_MAX, &aux) : PLACE_SAME;
    rule.aux_offset = (int16_t)aux;
    rule.places = (uint8_t)(simplify_place(row->fp, INT32_MAX, &rule.fp_offset) | aux_place << 4);
    return rule;
}
