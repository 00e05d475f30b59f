#include "object/code/code.h"

#if defined(__aarch64__)

#include <string.h>

#include "object/code/effect.h"

#define SP 31

static uint32_t word_at(const uint8_t *code)
{
    uint32_t word;
    memcpy(&word, code, sizeof word);
    return word;
}

static int64_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    return (int64_t)((uint64_t)word << (64 - low - width)) >> (64 - width);
}

static int tracked(unsigned number)
{
    return number == UW_FP || number == UW_AUX ? (int)number : -1;
}

static bool is_call(uint32_t word)
{
    return (word & 0xfc000000) == 0x94000000 || (word & 0xfefff000) == 0xd63f0000;
}

bool code_decode(const uint8_t *code, struct instruction *instruction)
{
    uint32_t word = word_at(code);
    unsigned target = word & 31, base = word >> 5 & 31;
    *instruction = (struct instruction){.kind = PLAIN, .size = 4, .registers = {-1, -1}};
    if (is_call(word)) {
        instruction->kind = CALL;
    } else if ((word & 0xfc000000) == 0x14000000) {
        instruction->kind = JUMP;
        instruction->value = signed_field(word, 0, 26) * 4;
    } else if ((word & 0xff000000) == 0x54000000 ||
               (word & 0x7c000000) == 0x34000000) { /* b.cond, cbz, tbz */
        instruction->kind = BRANCH;
        instruction->value = signed_field(word, 5, (word & 0x7e000000) == 0x36000000 ? 14 : 19) * 4;
    } else if ((word & 0xfebff000) == 0xd61f0000) { /* br, ret */
        instruction->kind = LEAVE;
    } else if (base == SP && (word & 0xfe000000) == 0xa8000000) { /* stp and ldp */
        bool load = word >> 22 & 1, moves = word >> 23 & 1;
        int64_t offset = signed_field(word, 15, 7) * 8;
        instruction->value = moves ? offset : 0;
        if (load && (moves || !offset))
            *instruction =
                (struct instruction){POP, 4, instruction->value, {tracked(target), tracked(word >> 10 & 31)}};
        else if (moves)
            instruction->kind = PUSH;
        else if (load)
            return tracked(target) < 0 && tracked(word >> 10 & 31) < 0;
    } else if (target == SP && (word & 0xbf800000) == 0x91000000) { /* add and sub, to the stack pointer */
        int64_t amount = (int64_t)(word >> 10 & 0xfff) << (word >> 22 & 1 ? 12 : 0);
        instruction->value = word >> 30 & 1 ? -amount : amount;
        return base == SP;
    } else {
        /* Anything else must leave alone the stack pointer and the link register. */
        bool moves_sp = base == SP && (word & 0x3b200400) == 0x38000400;
        bool sums_to_sp = target == SP && (word & 0x3fe00000) == 0x0b200000;
        return word && !moves_sp && !sums_to_sp && target != UW_AUX;
    }
    return true;
}

bool code_ends_with_call(const uint8_t *end)
{
    return is_call(word_at(end - 4));
}

bool code_is_entry(const uint8_t *code)
{
    /* mov x29, #0, perhaps after a landing pad */
    return word_at(code) == 0xd280001d || word_at(code + 4) == 0xd280001d;
}

const struct code_mark code_fiber_exit_marks[] = {{0x13, 2}, {0x13, 6}, {0xd2, 3}, {0xd2, 7}};

bool code_is_fiber_exit(const uint8_t *code)
{
    const uint8_t *at = code + ((word_at(code) & 0xfffff01f) == 0xd503201f ? 4 : 0); /* a landing pad */
    /* mov x0, x19; cbnz or cbz x0; b */
    bool is_glibc = word_at(at) == 0xaa1303e0 && (word_at(at + 4) & 0xfe00001f) == 0xb4000000 &&
                    (word_at(at + 8) & 0x7c000000) == 0x14000000;
    /* ret, and then mov x0, #0; bl _exit */
    bool is_boost = word_at(code - 4) == 0xd65f03c0 && word_at(at) == 0xd2800000 && is_call(word_at(at + 4));
    return (is_glibc || is_boost) && !code_ends_with_call(code);
}

bool code_has_frame_pointers(const uint8_t *code, size_t size)
{
    for (size_t at = 0; at + 4 <= size; at += 4) {
        if ((word_at(code + at) & 0xffc003ff) == 0x910003fd) /* add x29, sp, #n */
            return true;
    }
    return false;
}

bool code_favours_frame_pointers(const uint8_t *code, size_t size)
{
    size_t setups = 0, saves = 0;
    for (size_t at = 0; at + 4 <= size; at += 4) {
        uint32_t word = word_at(code + at);
        struct effect effect;
        setups += (word & 0xffc003ff) == 0x910003fd;
        saves += effect_decode(code + at, 4, 0, &effect) && effect.link.use == USE_STORED;
    }
    return setups && 2 * setups >= saves;
}

const uint8_t *code_find_sigreturn(const uint8_t *code, size_t size, size_t *found_size)
{
    static const uint32_t sigreturn[] = {0xd2801168, 0xd4000001};
    *found_size = sizeof sigreturn;
    return memmem(code, size, sigreturn, sizeof sigreturn);
}

#endif
