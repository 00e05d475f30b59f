/*
 * inference FILE: works out the frames of a file's code as if it had no unwind tables, and compares each
 * instruction's with the tables. Prints how many were right, unknown and wrong.
 */
#include <inttypes.h>
#include <stdio.h>

#include "object/code/code.h"
#include "object/code/inferred.h"
#include "object/dwarf/cfi.h"

/* Of the pretended gap: enough for any stretch, and too little to be left to frame pointers. */
#define REACH (128 << 10)

static struct inferred inferred;
static long right, unknown, wrong;

/* Where a rule finds a saved register, if it is told apart from the register itself. */
static bool agree_on_place(bool is_saved, int32_t offset, bool is_truly_saved, int32_t true_offset)
{
    return !is_saved || !is_truly_saved || offset == true_offset;
}

/*
 * Tables note a save, or a change of the base register, some instructions late. In between both ways are
 * right, so only at a call must they be the same.
 */
static bool agree(struct unwind_rule rule, struct unwind_rule truth, bool is_call)
{
    if (rule.kind != truth.kind || rule.kind != RULE_CFA)
        return rule.kind == truth.kind;
    bool has_fp = (rule.places & 15) == PLACE_AT_CFA, truly_has_fp = (truth.places & 15) == PLACE_AT_CFA;
    if (rule.cfa_register == truth.cfa_register && rule.cfa_offset != truth.cfa_offset)
        return false;
    if (rule.cfa_register == UW_FP && truth.cfa_register != UW_FP && is_call && !truly_has_fp)
        return false;
    if (is_call && ((truly_has_fp && !has_fp) || rule.flags != truth.flags ||
                    (truth.cfa_register == UW_FP && rule.cfa_register != UW_FP)))
        return false;
    return agree_on_place(has_fp, rule.fp_offset, truly_has_fp, truth.fp_offset) &&
           agree_on_place(!rule.flags, rule.ra, !truth.flags, truth.ra);
}

static void compare_row(struct object *object, const struct cfi_reader *reader)
{
    struct unwind_rule truth = cfi_rule(&reader->row);
    if (truth.kind == RULE_ASK || truth.flags & (CFA_INDIRECT | CFA_IN_PLT) ||
        (truth.kind == RULE_STOP && truth.status != STATUS_COMPLETE))
        return;
    struct effect effect;
    for (uint64_t at = reader->start; at < reader->end; at += effect.flow.size) {
        uint8_t code[MAX_INSTRUCTION_SIZE];
        const struct stretch *stretch =
            inferred_around(&inferred, object, at > REACH ? at - REACH : 0, at + REACH, at);
        if (!stretch || !effect_decode(code, object_read(object, at, code, sizeof code), at, &effect))
            return;
        const struct shape_row *row = inferred_row(stretch, at);
        if (effect.is_padding)
            continue;
        if (!row->is_known) {
            unknown++;
        } else if (agree(shape_rule(row->shape), truth, effect.flow.kind == FLOW_CALL)) {
            right++;
        } else {
            wrong++;
            fprintf(stderr, "wrong at %" PRIx64 ": %d for %d\n", at, shape_rule(row->shape).cfa_offset,
                    truth.cfa_offset);
        }
    }
}

int main(int argc, char **argv)
{
    struct error error;
    struct object *object = argc == 2 ? object_open(argv[1], &error) : NULL;
    if (!object)
        return 2;
    struct fde fde;
    for (uint64_t at = 0; at != UINT64_MAX; at = fde.end > at ? fde.end : UINT64_MAX) {
        if (fde_find(object, at, &fde) && !fde.signal_frame && at - object->plt.address >= object->plt.size) {
            struct cfi_reader reader;
            for (cfi_start(&reader, &fde); cfi_next(&reader);)
                compare_row(object, &reader);
        }
        fde_free(&fde);
    }
    printf("%ld right, %ld unknown, %ld wrong\n", right, unknown, wrong);
    inferred_free(&inferred);
    object_unref(object);
    return 0;
}
