/*
 * The assembler makes code for each step in turn, and some of its instructions can only come from certain
 * steps. Those are matched to the earliest steps that could have made them, and to the latest.
 */
#include <stdlib.h>

#include "object/code/flow.h"
#include "runtime/luajit/trace.h"

enum mark {
    MARK_NONE,
    MARK_EXIT,
    MARK_CALL,
    MARK_ADD,
    MARK_SUBTRACT,
    MARK_MULTIPLY,
    MARK_DIVIDE,
    MARK_STORE,
    MARK_KINDS
};

struct landmark {
    uint32_t start, end;
    enum mark mark;
    uint16_t bounds[2]; /* its earliest step and its latest */
};

typedef VECTOR(struct landmark) landmark_list;

#if defined(__x86_64__)

/* A comparison of floats leaves by two branches, of which this is the first. */
static bool is_parity_branch(const uint8_t *code)
{
    return code[0] == 0x0f && code[1] == 0x8a;
}

static enum mark arithmetic_of(const uint8_t *code, size_t size)
{
    size_t at = size > 4 && (code[1] & 0xf0) == 0x40 ? 2 : 1;
    if (size < 4 || code[0] != 0xf2 || code[at] != 0x0f)
        return MARK_NONE;
    uint8_t opcode = code[at + 1];
    return opcode == 0x58   ? MARK_ADD
           : opcode == 0x5c ? MARK_SUBTRACT
           : opcode == 0x59 ? MARK_MULTIPLY
           : opcode == 0x5e ? MARK_DIVIDE
                            : MARK_NONE;
}

/* A move to memory that is neither the C stack nor the global state. */
static bool is_store(const uint8_t *code, size_t size)
{
    size_t at = code[0] == 0x66 || code[0] == 0xf2 || code[0] == 0xf3;
    unsigned high = at < size && (code[at] & 0xf0) == 0x40 ? (code[at++] & 1U) << 3 : 0;
    bool is_float = at + 2 < size && code[at] == 0x0f && code[at + 1] == 0x11;
    at += is_float;
    if (at + 1 >= size || (!is_float && (code[at] & 0xfe) != 0x88 && (code[at] & 0xfe) != 0xc6) ||
        code[at + 1] >> 6 == 3)
        return false;
    bool has_index = (code[at + 1] & 7) == 4 && at + 2 < size;
    unsigned base = (code[at + 1 + has_index] & 7U) | high;
    return base != 4 && base != 14;
}

#else

static bool is_store(const uint8_t *code, size_t size)
{
    uint32_t word = size == 4 ? vm_int(code, 0) : 0, base = word >> 5 & 31;
    return (word & 0x3ac00000) == 0x38000000 && base != 31 && base != 22;
}

static bool is_parity_branch(const uint8_t *code)
{
    (void)code;
    return false;
}

static enum mark arithmetic_of(const uint8_t *code, size_t size)
{
    static const enum mark marks[] = {MARK_MULTIPLY, MARK_DIVIDE, MARK_STORE, MARK_ADD, MARK_SUBTRACT};
    uint32_t word = size == 4 ? vm_int(code, 0) : 0;
    return (word & 0xffe0cc00) == 0x1e600800 ? marks[word >> 12 & 3] : MARK_NONE;
}

#endif

static enum mark mark_of(const struct trace *trace, const uint8_t *code, const struct flow *flow)
{
    if (flow->kind == FLOW_CALL)
        return MARK_CALL;
    if (flow->kind != FLOW_BRANCH)
        return is_store(code, flow->size) ? MARK_STORE : arithmetic_of(code, flow->size);
    /* A loop's last check is turned round, to go on if it holds. */
    uint64_t target = flow->target - trace->code;
    return (target >= trace->size || (trace->loop && target == trace->loop)) && !is_parity_branch(code)
               ? MARK_EXIT
               : MARK_NONE;
}

/* How many of a kind a step may make; if `is_tight`, without the calls that it seldom makes. */
static unsigned capacity(const struct ir_step *step, enum mark mark, bool is_tight)
{
    static const char arithmetic[MARK_KINDS] = {[MARK_ADD] = IR_ROLE_ADD,
                                                [MARK_SUBTRACT] = IR_ROLE_SUBTRACT,
                                                [MARK_MULTIPLY] = IR_ROLE_MULTIPLY,
                                                [MARK_DIVIDE] = IR_ROLE_DIVIDE};
    static const char calling[] = {
        IR_ROLE_MATH,  IR_ROLE_NEW_KEY, IR_ROLE_BARRIER, IR_ROLE_C_OBJECT, IR_ROLE_C_CALL,
        IR_ROLE_TABLE, IR_ROLE_TEXT,    IR_ROLE_CALL,    IR_ROLE_COLLECT,  IR_ROLE_CONVERT,
        '\0'};
    if (!step->has_code)
        return 0;
    if (mark == MARK_STORE) /* for a value and its tag, a list of the collector's, or a new object's fields */
        return step->role == IR_ROLE_C_STORE ? 1
               : step->role == IR_ROLE_STORE ? 2
               : step->role != IR_ROLE_MATH && step->role != IR_ROLE_CONVERT && strchr(calling, step->role)
                   ? 4
                   : 0;
    if (mark == MARK_EXIT)
        return step->role == IR_ROLE_COLLECT ? 2 : step->is_guard;
    if (mark == MARK_CALL && is_tight && (step->role == IR_ROLE_CONVERT || step->role == IR_ROLE_MATH))
        return 0;
    if (mark == MARK_CALL)
        return strchr(calling, step->role) || (step->role == IR_ROLE_DIVIDE && !step->is_float);
    return (step->role == arithmetic[mark] && step->is_float) ||
           (mark == MARK_ADD && step->role == IR_ROLE_CONVERT && !step->is_float);
}

/* Sets one bound of each landmark, going up the steps or down. False if they do not go together. */
static bool bound(const struct trace *trace, landmark_list *list, struct piece steps, bool is_latest,
                  bool is_tight)
{
    unsigned used[MARK_KINDS] = {0};
    size_t passed = 0, count = steps.last - steps.first + 1U;
    for (size_t i = 0; i < list->count; i++) {
        struct landmark *landmark = &list->items[is_latest ? list->count - 1 - i : i];
        for (;; passed++, memset(used, 0, sizeof used)) {
            if (passed == count)
                return false;
            size_t step = landmark->bounds[is_latest] =
                (uint16_t)(is_latest ? steps.last - passed : steps.first + passed);
            /* The end of a trace checks that the stack has room, and puts its values there. */
            bool is_tail = step + 1 == trace->steps.count && !trace->loop;
            unsigned more = !is_tail                       ? 0
                            : landmark->mark == MARK_STORE ? UINT16_MAX
                                                           : landmark->mark == MARK_EXIT;
            if (used[landmark->mark]++ < capacity(&trace->steps.items[step], landmark->mark, is_tight) + more)
                break;
        }
    }
    return true;
}

static bool add_piece(struct trace *trace, uint32_t end, unsigned first, unsigned last)
{
    return vector_push(&trace->pieces,
                       (struct piece){end, (uint16_t)(first < last ? first : last), (uint16_t)last});
}

/* What comes before a landmark is of its own step, or of one since the last landmark. */
static bool divide(struct trace *trace, landmark_list *list, struct piece whole)
{
    unsigned first = whole.first;
    bool is_tight = bound(trace, list, whole, false, true),
         fits = is_tight || bound(trace, list, whole, false, false);
    if (!fits) { /* stores are the least sure */
        size_t kept = 0;
        for (size_t i = 0; i < list->count; i++) {
            if (list->items[i].mark != MARK_STORE)
                list->items[kept++] = list->items[i];
        }
        list->count = kept;
    }
    if ((fits || bound(trace, list, whole, false, false)) && bound(trace, list, whole, true, is_tight)) {
        for (const struct landmark *it = list->items; it && it < list->items + list->count; it++) {
            if (!add_piece(trace, it->start, first < it->bounds[0] ? first : it->bounds[0], it->bounds[1]) ||
                !add_piece(trace, it->end, it->bounds[0], it->bounds[1]))
                return false;
            first = it->bounds[0] + 1U;
        }
    }
    return add_piece(trace, whole.end, first, whole.last);
}

static bool list_landmarks(const struct trace *trace, const uint8_t *code, uint32_t at, uint32_t end,
                           landmark_list *list)
{
    list->count = 0;
    for (struct flow flow; at < end && flow_decode(code + at, trace->size - at, trace->code + at, &flow);
         at += flow.size) {
        enum mark mark = mark_of(trace, code + at, &flow);
        if (mark && at + flow.size <= end &&
            !vector_push(list, (struct landmark){at, at + flow.size, mark, {0}}))
            return false;
    }
    return true;
}

bool landmarks_divide(struct trace *trace, const uint8_t *code)
{
    const struct ir_stretch *stretches = trace->stretches.items;
    size_t count = trace->stretches.count, last_step = trace->steps.count - 1;
    landmark_list list = {0};
    bool is_done = true;
    /* Stretches with no offsets of their own are taken together. */
    for (size_t i = 0, next; i < count && is_done; i = next) {
        for (next = i + 1; next < count && !stretches[next].code;)
            next++;
        size_t end = stretch_end(trace, next - 1), last = end ? end - 1 : 0, first = stretches[i].first_step;
        struct piece whole = {next < count ? stretches[next].code : trace->size,
                              (uint16_t)(first < last ? first : last),
                              (uint16_t)(last < last_step ? last : last_step)};
        is_done =
            list_landmarks(trace, code, stretches[i].code, whole.end, &list) && divide(trace, &list, whole);
    }
    free(list.items);
    return is_done;
}
