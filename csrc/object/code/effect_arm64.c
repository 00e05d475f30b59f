#include "object/code/effect.h"

#if defined(__aarch64__)

#include <string.h>

enum { FP = 29, LINK = 30, SP = 31 };

static int32_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    return (int32_t)(word << (32 - low - width)) >> (32 - width);
}

static void use(struct effect *effect, unsigned number, enum register_use how, int32_t place)
{
    if (number == FP || number == LINK)
        *(number == FP ? &effect->fp : &effect->link) = (struct register_effect){how, place};
}

/* A load or store of a general register. Only a whole one on the stack can be a save or a restore. */
static void transfer(struct effect *effect, unsigned number, bool is_load, bool is_slot, int32_t place)
{
    if (is_slot || is_load)
        use(effect, number, !is_slot ? USE_OVERWRITTEN : is_load ? USE_LOADED : USE_STORED, place);
}

static void write_back(struct effect *effect, unsigned base, int32_t offset)
{
    if (base == SP)
        effect->growth = -offset;
    else
        use(effect, base, USE_OVERWRITTEN, 0);
}

static void decode_pair(uint32_t word, struct effect *effect)
{
    unsigned base = word >> 5 & 31, width = word >> 30, mode = word >> 23 & 3;
    bool is_vector = word >> 26 & 1, is_load = word >> 22 & 1, is_slot = base == SP && width == 2;
    int32_t scale = is_vector ? 4 << width : width == 1 && !is_load ? 16 /* stgp */ : 4 << (width >> 1);
    int32_t offset = signed_field(word, 15, 7) * scale, place = mode == 1 ? 0 : offset;
    if (!is_vector) {
        transfer(effect, word & 31, is_load, is_slot, place);
        transfer(effect, word >> 10 & 31, is_load, is_slot, place + 8);
    }
    if (mode & 1)
        write_back(effect, base, offset);
}

static void decode_single(uint32_t word, struct effect *effect)
{
    unsigned base = word >> 5 & 31, width = word >> 30, operation = word >> 22 & 3, mode = word >> 10 & 3;
    bool is_scaled = word >> 24 & 1, has_offset = is_scaled || !(word >> 21 & 1);
    bool moves = !is_scaled && has_offset && mode & 1, is_atomic = !has_offset && mode == 0;
    int32_t offset = is_scaled ? (int32_t)(word >> 10 & 0xfff) << width : signed_field(word, 12, 9);
    bool is_prefetch = width == 3 && operation == 2 && !is_atomic;
    if (!(word >> 26 & 1) && !is_prefetch)
        transfer(effect, word & 31, operation || is_atomic, base == SP && width == 3 && has_offset,
                 moves && mode == 1 ? 0 : offset);
    if (moves)
        write_back(effect, base, offset);
}

static void decode_sum(uint32_t word, struct effect *effect)
{
    unsigned target = word & 31, base = word >> 5 & 31;
    int32_t amount = (int32_t)(word >> 10 & 0xfff) << (word >> 22 & 1 ? 12 : 0);
    amount = word >> 30 & 1 ? -amount : amount;
    if (target == SP && base == SP)
        effect->growth = -amount;
    else if (target == SP)
        effect->sets_sp = true;
    else
        use(effect, target, base == SP ? USE_POINTED : USE_OVERWRITTEN, amount);
}

/* Register 31 is the stack pointer in few forms, and zero in the rest. */
static bool can_write_sp(uint32_t word)
{
    bool is_logical = (word & 0x1f800000) == 0x12000000 && (word >> 29 & 3) != 3;
    return is_logical || (word & 0x3fe00000) == 0x0b200000 /* add and sub, extended */ ||
           (word & 0xffa0f800) == 0x04205000 /* addvl, addpl */;
}

bool effect_decode(const uint8_t *code, size_t size, uint64_t address, struct effect *effect)
{
    *effect = (struct effect){0};
    uint32_t word;
    if (!flow_decode(code, size, address, &effect->flow))
        return false;
    memcpy(&word, code, sizeof word);
    effect->is_padding = word == 0xd503201f;
    effect->is_system_call = word == 0xd4000001;
    bool is_arithmetic = (word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000;
    if ((word & 0x3a000000) == 0x28000000)
        decode_pair(word, effect);
    else if ((word & 0x3a000000) == 0x38000000)
        decode_single(word, effect);
    else if ((word & 0xbf800000) == 0x91000000)
        decode_sum(word, effect);
    else if ((word & 31) == SP)
        effect->sets_sp = can_write_sp(word);
    else if (is_arithmetic)
        use(effect, word & 31, USE_OVERWRITTEN, 0);
    return true;
}

#endif
