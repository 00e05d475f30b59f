/* Runs an unwind entry's call-frame instructions, once and in order, for the registers that a walk needs. */
#pragma once

#include "object/elf/fde.h"
#include "rule.h"

#define CFI_SAVED_STATES 8

struct cfi_place {
    enum { CFI_SAME, CFI_UNDEFINED, CFI_OFFSET, CFI_REGISTER, CFI_EXPRESSION, CFI_OTHER } how;
    int64_t value;
    struct cursor expression;
};

/* Registers have their DWARF numbers here. */
struct cfi_row {
    uint64_t cfa_register;
    int64_t cfa_offset;
    struct cursor cfa_expression; /* in place of those two, unless `at` is NULL */
    struct cfi_place ra, fp, aux;
};

struct cfi_reader {
    const struct fde *fde;
    struct cursor program;
    uint64_t start, end; /* the addresses that `row` covers */
    struct cfi_row row, initial, saved[CFI_SAVED_STATES];
    size_t saved_count;
};

void cfi_start(struct cfi_reader *reader, const struct fde *fde);
/* Moves to the next row. False at the entry's end, or at an instruction that is damaged or unknown. */
bool cfi_next(struct cfi_reader *reader);
/* The unwinder's number for a DWARF register, or UW_REGISTERS if it has none. */
unsigned cfi_register(uint64_t dwarf_number);
/* The row as a rule; RULE_ASK if its CFA has to be evaluated. */
struct unwind_rule cfi_rule(const struct cfi_row *row);
