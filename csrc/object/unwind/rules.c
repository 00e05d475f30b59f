#include "object/unwind/rules.h"

#include <stdlib.h>

#include "object/code/code.h"
#include "object/dwarf/cfi.h"
#include "object/dwarf/expression.h"
#include "object/go/rules.h"
#include "object/unwind/emulate.h"

/* How far back to look for a sign that code without unwind entries keeps frame pointers. */
#define SMALLEST_FRAMED_BODY (512 << 10)
#define FRAME_POINTER_SEARCH (4 * BLOCK_BYTES)
#define ENTRY_CODE_SIZE 128
#define MAX_TAIL_GAP 32

static const struct unwind_rule ask = {.kind = RULE_ASK};
static const struct unwind_rule planted = {.kind = RULE_ASK, .flags = IS_PLANTED};
static const struct unwind_rule signal_frame = {.kind = RULE_SIGNAL};
static const struct unwind_rule root = {.kind = RULE_STOP, .status = STATUS_COMPLETE};
static const struct unwind_rule unsupported = {.kind = RULE_STOP, .status = STATUS_UNSUPPORTED_RULE};
static const struct unwind_rule no_information = {.kind = RULE_STOP, .status = STATUS_NO_UNWIND_INFO};
static const struct unwind_rule frame_pointer = {.kind = RULE_FRAME_POINTER, .status = STATUS_NO_UNWIND_INFO};

/* A block in the making: the rule of each byte, so that later findings simply paint over earlier ones. */
struct canvas {
    struct rulebook *book;
    uint64_t start;
    uint16_t rules[BLOCK_BYTES];
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static void paint(void *context, uint64_t start, uint64_t end, struct unwind_rule rule)
{
    struct canvas *canvas = context;
    start = larger(start, canvas->start) - canvas->start;
    end = smaller(larger(end, canvas->start) - canvas->start, BLOCK_BYTES);
    uint16_t number = start < end ? rulebook_number(canvas->book, rule) : 0;
    for (uint64_t at = start; at < end; at++)
        canvas->rules[at] = number;
}

static void paint_entry(struct canvas *canvas, const struct fde *fde)
{
    if (fde->signal_frame) {
        paint(canvas, fde->start, fde->end, signal_frame);
        return;
    }
    struct cfi_reader reader;
    cfi_start(&reader, fde);
    while (reader.end < canvas->start + BLOCK_BYTES && cfi_next(&reader)) {
        if (reader.end > canvas->start)
            paint(canvas, reader.start, reader.end, cfi_rule(&reader.row));
    }
    paint(canvas, reader.end, fde->end, unsupported);
}

/* Following a frame pointer that a function does not keep would drop its caller, unnoticed. */
static bool keeps_frame_pointers(const struct object *object, const struct fde *gap, uint64_t address)
{
    const struct segment *text = object_segment_at(object, address);
    if (!text)
        return false;
    uint64_t end = smaller(gap->end, (address | (BLOCK_BYTES - 1)) + 1);
    uint64_t start = larger(larger(gap->start, text->address), end - smaller(end, FRAME_POINTER_SEARCH));
    uint8_t code[FRAME_POINTER_SEARCH];
    return code_has_frame_pointers(code, object_read(object, start, code, end - start));
}

/* Where most functions are seen to keep none, the few that do say nothing of their neighbours. */
static bool may_follow_frame_pointers(struct rules *rules, const struct fde *gap, uint64_t address)
{
    const struct stretch *frames =
        inferred_around(&rules->inferred, rules->object, gap->start, gap->end, address);
    return (!frames || frames->keeps_frame_pointers) && keeps_frame_pointers(rules->object, gap, address);
}

static void paint_inferred(struct canvas *canvas, struct rules *rules, const struct fde *gap, uint64_t start,
                           uint64_t end)
{
    /* A block may begin before the code does, or end after it. */
    for (size_t i = 0; i < rules->object->segments.count; i++) {
        const struct segment *text = &rules->object->segments.items[i];
        uint64_t from = larger(start, text->address), to = smaller(end, text->address + text->size);
        const struct stretch *frames =
            from < to ? inferred_around(&rules->inferred, rules->object, gap->start, gap->end, from) : NULL;
        if (!frames)
            continue;
        const struct shape_row *last = &frames->rows.items[frames->rows.count - 1];
        for (const struct shape_row *row = inferred_row(frames, from); row < last && row->address < to;
             row++) {
            if (row->is_known)
                paint(canvas, larger(from, row->address), smaller(to, row[1].address),
                      shape_rule(row->shape));
        }
    }
}

static void paint_sigreturn(struct canvas *canvas, const struct object *object, uint64_t start, uint64_t end)
{
    uint8_t code[BLOCK_BYTES + 2ULL * MAX_INSTRUCTION_SIZE];
    uint64_t from = start - smaller(start, MAX_INSTRUCTION_SIZE);
    size_t size = object_read(object, from, code, end - from + MAX_INSTRUCTION_SIZE);
    const uint8_t *found = code_find_sigreturn(code, size, &size);
    /* A byte more each side: a handler returns to its start, and a sample in the system call is at its end.
     */
    if (found) {
        from += (uint64_t)(found - code);
        paint(canvas, larger(start, from - 1), smaller(end, from + size + 1), signal_frame);
    }
}

/* The first gap and the last reach far beyond the code. */
static uint64_t code_size(const struct object *object, const struct fde *gap)
{
    uint64_t size = 0;
    for (size_t i = 0; i < object->segments.count; i++) {
        const struct segment *text = &object->segments.items[i];
        uint64_t from = larger(gap->start, text->address), to = smaller(gap->end, text->address + text->size);
        size += text->executable && from < to ? to - from : 0;
    }
    return size;
}

/* Paints from `start` to the gap's end, or the block's. */
static void paint_gap(struct canvas *canvas, struct rules *rules, const struct fde *gap, uint64_t start)
{
    const struct object *object = rules->object;
    uint64_t end = smaller(gap->end, canvas->start + BLOCK_BYTES);
    uint64_t size = code_size(object, gap);
    bool is_body = size > MAX_STUB_GAP + object->plt.size && !object->is_vdso;
    if (rules->has_framed_body && size > SMALLEST_FRAMED_BODY) {
        paint(canvas, start, end,
              (struct unwind_rule){.kind = RULE_FRAME_POINTER, .status = STATUS_JIT_CODE});
        return;
    }
    if (is_body && may_follow_frame_pointers(rules, gap, end - 1))
        paint(canvas, start, end, frame_pointer);
    uint8_t code[MAX_INSTRUCTION_SIZE] = {0};
    if (object->entry >= gap->start && object->entry < gap->end &&
        object_read(object, object->entry, code, sizeof code) && code_is_entry(code)) {
        /* Where nothing marks its end, claim no more than the shortest such code, less what it calls. */
        uint64_t length =
            gap->end - object->entry <= ENTRY_CODE_SIZE ? ENTRY_CODE_SIZE : ENTRY_CODE_SIZE / 4 + 1;
        uint64_t from = larger(start, object->entry), to = smaller(end, object->entry + length);
        paint(canvas, from, to, root);
        paint_inferred(canvas, rules, gap, from, to);
    }
    if (is_body) {
        paint_inferred(canvas, rules, gap, start, end);
        paint(canvas, larger(start, object->plt.address),
              smaller(end, object->plt.address + object->plt.size), ask);
    }
    /* Mere padding needs no look, unless it follows a signal frame. */
    if (size >= MAX_INSTRUCTION_SIZE || start == canvas->start ||
        canvas->book->rules.items[canvas->rules[start - canvas->start - 1]].kind == RULE_SIGNAL)
        paint_sigreturn(canvas, object, start, end);
}

/* A return address stands for the byte before it, so the one that matters here may be the next block's first.
 */
static void paint_fiber_exits(struct canvas *canvas, const struct object *object)
{
    uint8_t code[BLOCK_BYTES + 4ULL * MAX_INSTRUCTION_SIZE] = {0}, *block = code + MAX_INSTRUCTION_SIZE;
    for (size_t i = 0; i < object->segments.count; i++) {
        const struct segment *text = &object->segments.items[i];
        uint64_t from = larger(text->address, canvas->start - smaller(canvas->start, MAX_INSTRUCTION_SIZE));
        uint64_t to = canvas->start + BLOCK_BYTES + 3ULL * MAX_INSTRUCTION_SIZE;
        if (text->executable && from < to && from - text->address < text->size)
            object_read(object, from, block + (int64_t)(from - canvas->start), to - from);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(code_fiber_exit_marks); i++) {
        struct code_mark mark = code_fiber_exit_marks[i];
        const uint8_t *first = block + mark.offset, *last = first + BLOCK_BYTES;
        for (const uint8_t *found = first; (found = memchr(found + 1, mark.byte, (size_t)(last - found)));) {
            size_t at = (size_t)(found - first);
            if ((UW_CALL_PUSH || at % 4 == 0) && code_is_fiber_exit(block + at))
                paint(canvas, canvas->start + at - 1, canvas->start + at, planted);
        }
    }
}

static void paint_block(struct canvas *canvas, struct rules *rules)
{
    uint64_t end = canvas->start + BLOCK_BYTES;
    if (!rules->looked_for_go) {
        rules->looked_for_go = true;
        rules->go = go_table_open(rules->object);
    }
    /* Go's own tables, unlike its DWARF, say where a function switches stacks. */
    if (rules->go && go_rules_paint(rules->go, canvas->start, end, paint, canvas)) {
        paint_sigreturn(canvas, rules->object, canvas->start, end);
        return;
    }
    struct fde_windows windows;
    windows.own.size = windows.common.size = 0;
    for (uint64_t at = canvas->start; at < end;) {
        struct fde fde;
        if (fde_find_through(&windows, rules->object, at, &fde))
            paint_entry(canvas, &fde);
        else if (fde.end > at)
            paint_gap(canvas, rules, &fde, at);
        fde_free(&fde);
        at = fde.end > at ? fde.end : end;
    }
    paint_fiber_exits(canvas, rules->object);
    if (rules->go)
        go_rules_paint(rules->go, canvas->start, end, paint, canvas);
}

static struct rule_block *compile(struct rules *rules, struct rulebook *book, uint64_t start)
{
    struct canvas canvas = {book, start, {0}};
    paint_block(&canvas, rules);
    return rule_block_from(canvas.rules);
}

struct rule_block *rules_block(struct rules *rules, struct rulebook *book, uint64_t address)
{
    uint64_t start = address & ~(BLOCK_BYTES - 1);
    struct rule_block *block = table_pointer(table_get(&rules->blocks, start));
    if (!block && (block = compile(rules, book, start)) &&
        !table_put(&rules->blocks, start, (uintptr_t)block)) {
        free(block);
        return NULL;
    }
    return block;
}

static struct unwind_rule evaluate(const struct fde *fde, uint64_t address, struct unwind_state *state,
                                   struct stack_copy *stack)
{
    struct cfi_reader reader;
    if (fde->signal_frame)
        return signal_frame;
    for (cfi_start(&reader, fde); reader.end <= address;) {
        if (!cfi_next(&reader))
            return unsupported;
    }
    struct unwind_rule rule = cfi_rule(&reader.row);
    if (rule.kind != RULE_ASK)
        return rule;
    uint64_t cfa;
    enum walk_status status = expression_evaluate(reader.row.cfa_expression, state, stack, &cfa);
    if (status != STATUS_WALKING)
        return (struct unwind_rule){.kind = RULE_STOP, .status = status};
    /* With the CFA in a register, the row is an ordinary one. */
    reader.row.cfa_expression.at = NULL;
    reader.row.cfa_register = 0;
    reader.row.cfa_offset = 0;
    rule = cfi_rule(&reader.row);
    if (rule.kind == RULE_CFA)
        rule.cfa_register = UW_SPARE;
    state->regs[UW_SPARE] = cfa;
    state->known |= UW_BIT(UW_SPARE);
    return rule;
}

/* The shortest gaps are the tails of functions, such as clone's, where the registers decide. */
static bool infer(struct rules *rules, const struct fde *gap, uint64_t address, struct unwind_rule *rule)
{
    const struct object *object = rules->object;
    if (gap->end - gap->start <= MAX_TAIL_GAP || object->is_vdso ||
        address - object->plt.address < object->plt.size)
        return false;
    const struct stretch *frames =
        inferred_around(&rules->inferred, rules->object, gap->start, gap->end, address);
    const struct shape_row *row = frames ? inferred_row(frames, address) : NULL;
    if (!row || !row->is_known)
        return false;
    *rule = shape_rule(row->shape);
    return true;
}

struct unwind_rule rules_ask(struct rules *rules, uint64_t bias, struct unwind_state *state,
                             struct stack_copy *stack)
{
    uint64_t address = unwind_address(state) - bias, reached;
    struct fde fde;
    struct unwind_rule rule;
    if (!fde_find(rules->object, address, &fde)) {
        if (infer(rules, &fde, address, &rule))
            return rule;
        enum emulated how = emulate_forward(rules->object, bias, state, stack, &reached);
        if (how == EMULATED_TO_RETURN)
            return leaf_rule();
        if (how == EMULATED_NOTHING)
            return may_follow_frame_pointers(rules, &fde, address) ? frame_pointer : no_information;
        address = reached;
        if (!fde_find(rules->object, address, &fde))
            return no_information;
    }
    rule = evaluate(&fde, address, state, stack);
    fde_free(&fde);
    return rule;
}

void rules_free(struct rules *rules)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&rules->blocks, &cursor));)
        free(table_pointer(slot->value));
    table_clear(&rules->blocks);
    table_clear(&rules->ways_out);
    table_clear(&rules->frame_sizes);
    inferred_free(&rules->inferred);
    go_table_close(rules->go);
}
