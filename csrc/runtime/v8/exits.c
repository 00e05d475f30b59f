#include "runtime/v8/exits.h"

#include <stdlib.h>

#include "base/cursor.h"
#include "object/code/flow.h"

#define LARGEST_CODE (4 << 20)
#define MAX_EXITS 65536
#define ITEMS 16
#define EXITS_AFTER_INLININGS 4
#define EXIT_ITEMS 3
#define EXIT_SIZE 4
#define LONG_JUMP 0x0f
#define LANDING_PAD 0xd503241f /* on arm64 it may come before each exit of a call */

/* Each step is a byte and its numbers. A byte past the last stands for so many steps of an earlier list. */
enum { LAST_INTERPRETED = 1, FIRST_BEGIN = 14, LAST_BEGIN = 15, AS_BEFORE = 44, STEPS };
static const char number_counts[STEPS + 1] = "643321343331003311101111111111111111101111121";

struct exit_items {
    uint64_t bytecode, steps, pc;
};

static int compare_exits(const void *one, const void *other)
{
    const struct v8_exit *a = one, *b = other;
    return (a->end > b->end) - (a->end < b->end);
}

/* The table of safepoints follows the instructions. It has the calls, and where each returns once
 * deoptimized. */
static void add_calls(struct cursor in, const struct exit_items *items, size_t count, struct v8_exits *exits)
{
    uint64_t length = cursor_unsigned(&in, 8) >> 32, sizes = cursor_unsigned(&in, 8);
    size_t pc_size = sizes >> 4 & 7, index_size = sizes >> 7 & 7, rest = 1 + (sizes >> 1 & 7);
    for (uint64_t i = 0; sizes & 1 && i < length && !in.failed; i++) {
        uint64_t pc = cursor_unsigned(&in, pc_size), index = cursor_unsigned(&in, index_size) - 1;
        uint64_t instead = cursor_unsigned(&in, pc_size) - 1;
        cursor_take(&in, rest);
        uint32_t steps = index < count ? (uint32_t)v8_small(items[index].steps) : 0;
        if (index < count && !(vector_push(&exits->list, (struct v8_exit){(uint32_t)pc, steps}) &&
                               vector_push(&exits->list, (struct v8_exit){(uint32_t)instead, steps})))
            return;
    }
}

static int compare_with_items(const void *pc, const void *item)
{
    int64_t difference = *(const int64_t *)pc - v8_small(((const struct exit_items *)item)->pc);
    return (difference > 0) - (difference < 0);
}

/* The checks of types and overflows, which come every few instructions, jump to theirs. */
static void add_jumps(const uint8_t *code, size_t size, const struct exit_items *items, size_t count,
                      struct v8_exits *exits)
{
    struct flow flow;
    for (size_t at = 0; at < size; at += UW_CALL_PUSH ? 1 : 4) {
        /* Tables lie among the instructions, so on x86-64 only a long jump's first byte is a place to decode.
         */
        if ((UW_CALL_PUSH && code[at] != LONG_JUMP) || !flow_decode(code + at, size - at, at, &flow) ||
            flow.kind != FLOW_BRANCH)
            continue;
        int64_t target = (int64_t)flow.target;
        const struct exit_items *exit = bsearch(&target, items, count, sizeof *items, compare_with_items);
        if (exit && !vector_push(&exits->list, (struct v8_exit){(uint32_t)(at + flow.size),
                                                                (uint32_t)v8_small(exit->steps)}))
            return;
    }
}

/* TurboFan's exits lie in a row, in the order of their items: those of checks, and then those of calls. */
uint64_t v8_exits_original(struct v8_reader *reader, uint64_t details, uint64_t start, uint64_t offset)
{
    int64_t inlinings = reader->constants->inlinings,
            first = v8_small(v8_item(reader, details, inlinings + 1));
    if (first <= 0 || offset < (uint64_t)first)
        return offset;
    int64_t index = (int64_t)(offset - (uint64_t)first) / EXIT_SIZE;
    uint32_t code = 0;
    if (!UW_CALL_PUSH && !v8_read(&reader->walk, &code, sizeof code, start + offset) &&
        (code & ~0xc0U) == LANDING_PAD) {
        int64_t checks = v8_small(v8_item(reader, details, inlinings + 2));
        index = checks + (index - checks) / 2;
    }
    int64_t original =
        v8_small(v8_item(reader, details, inlinings + EXITS_AFTER_INLININGS + EXIT_ITEMS * index + 2));
    return original > 0 && original <= first ? (uint64_t)original : offset;
}

void v8_exits_read(struct v8_reader *reader, uint64_t code, uint64_t start, uint64_t details,
                   struct v8_exits *exits)
{
    const struct v8_constants *constants = reader->constants;
    uint64_t sizes = v8_word(reader, code, constants->code_size), size = (uint32_t)sizes,
             all = size + (sizes >> 32);
    uint64_t first = (uint64_t)constants->inlinings + EXITS_AFTER_INLININGS;
    uint64_t count = ((uint64_t)v8_small(v8_word(reader, details, 8)) - first) / EXIT_ITEMS;
    if (constants->major < FIRST_WITH_MAGLEV || constants->code_size == V8_ABSENT || all > LARGEST_CODE ||
        !count || count > MAX_EXITS)
        return;
    uint8_t *bytes = malloc(all + 1);
    struct exit_items *items = malloc(count * sizeof *items);
    if (bytes && items && !v8_read(&reader->walk, bytes, all, start) &&
        !v8_read(&reader->walk, items, count * sizeof *items, details - 1 + ITEMS + 8 * first) &&
        (exits->steps = v8_bytes(reader, v8_item(reader, details, 0), &exits->size))) {
        add_calls(cursor_over(bytes + size, all - size), items, count, exits);
        add_jumps(bytes, size, items, count, exits);
    }
    if (exits->list.count)
        qsort(exits->list.items, exits->list.count, sizeof *exits->list.items, compare_exits);
    free(bytes);
    free(items);
}

struct exit_step {
    uint64_t kind, numbers[2];
};

static struct exit_step next_step(struct cursor *in)
{
    struct exit_step step = {cursor_unsigned(in, 1), {0}};
    if (step.kind >= STEPS)
        return (struct exit_step){AS_BEFORE, {step.kind - STEPS}};
    for (int i = 0; i < number_counts[step.kind] - '0'; i++) {
        uint64_t number = cursor_uleb(in);
        if (i < 2)
            step.numbers[i] = number;
    }
    return step;
}

/* Its lowest bit is its sign. */
static int32_t signed_number(uint64_t number)
{
    return (int32_t)(number >> 1 & INT32_MAX) * (number & 1 ? -1 : 1);
}

static size_t list_frames(const struct v8_exits *exits, uint32_t start, struct v8_exit_frame *frames,
                          size_t most)
{
    struct cursor in = cursor_over(exits->steps, exits->size), before = in;
    cursor_take(&in, start);
    struct exit_step begin = next_step(&in);
    if (begin.kind < FIRST_BEGIN || begin.kind > LAST_BEGIN)
        return 0;
    cursor_take(&before, start - begin.numbers[0]); /* the earlier list, which is read in step */
    next_step(&before);
    size_t count = 0;
    for (uint64_t repeated = 0; repeated ? !before.failed : in.at < in.end;) {
        struct exit_step own = repeated ? (struct exit_step){AS_BEFORE, {repeated}} : next_step(&in),
                         earlier = next_step(&before);
        repeated = own.kind == AS_BEFORE && own.numbers[0] ? own.numbers[0] - 1 : 0;
        struct exit_step step = own.kind == AS_BEFORE ? earlier : own;
        if (step.kind >= FIRST_BEGIN && step.kind <= LAST_BEGIN)
            break;
        if (step.kind <= LAST_INTERPRETED && count == most)
            return 0;
        if (step.kind <= LAST_INTERPRETED)
            frames[count++] =
                (struct v8_exit_frame){signed_number(step.numbers[1]), signed_number(step.numbers[0])};
    }
    return in.failed ? 0 : count;
}

size_t v8_exits_frames(const struct v8_exits *exits, uint64_t offset, struct v8_exit_frame *frames,
                       size_t most)
{
    size_t at = 0;
    while (at + 1 < exits->list.count && exits->list.items[at].end <= offset)
        at++;
    return exits->list.count ? list_frames(exits, exits->list.items[at].steps, frames, most) : 0;
}

void v8_exits_free(struct v8_exits *exits)
{
    free(exits->list.items);
    free(exits->steps);
}
