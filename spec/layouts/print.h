/* What the programs that print a VM's layout share. Each line is a group, a field of ours and its value. */
#pragma once

#include <stddef.h>
#include <stdio.h>

#include "bpf/runtime/lua_common/bounds.h"
#include "runtime/lua_common/bytecode.h"

#define FIELD_SIZE(type, field) sizeof(((type *)0)->field)
#define FIELD_END(type, field) (offsetof(type, field) + FIELD_SIZE(type, field))
/* A bit for the word of 8 bytes in which a field lies. */
#define WORD_OF(type, field) (1UL << offsetof(type, field) / 8)

static const char *group;
static size_t furthest; /* the end of the furthest field that has been printed since this was cleared */

static void print_number(const char *name, long long value)
{
    printf("%s %s %lld\n", group, name, value);
}

static void print_bits(const char *name, unsigned long long value)
{
    printf("%s %s %#llx\n", group, name, value);
}

/* What the code takes for granted. */
#define REQUIRE(claim) ((claim) ? 0 : printf("untrue %d %s\n", __LINE__, #claim))

/* The offset of a field, which the code reads as so many bytes. */
#define FIELD(name, type, field, size)                                                                       \
    (REQUIRE(FIELD_SIZE(type, field) == (size)), print_number(name, offsetof(type, field)),                  \
     furthest = FIELD_END(type, field) > furthest ? FIELD_END(type, field) : furthest)

/* Finds an operand by trying the VM's own macro on each bit. */
#define OPERAND(name, get)                                                                                   \
    do {                                                                                                     \
        uint32_t bits = 0;                                                                                   \
        for (uint32_t bit = 1, none = 0; bit; bit <<= 1)                                                     \
            bits |= (long)get(bit) != (long)get(none) ? bit : 0;                                             \
        printf("%s %s {%d, %d}\n", group, name, __builtin_ctz(bits), __builtin_popcount(bits));              \
    } while (0)

static void print_fixed_words(unsigned long fixed, unsigned long changing)
{
    REQUIRE(!(fixed & changing));
    REQUIRE(!(fixed & ((1UL << VM_FIRST_FIXED_WORD) - 1)) && !(fixed >> VM_LAST_FIXED_WORD >> 1));
    print_bits("prototype.fixed_words", fixed);
}

static void print_metamethod(const char *array, int index, const char *prefix, const char *name)
{
    if (name)
        printf("%s %s[%d] \"%s%s\"\n", group, array, index, prefix, name);
}
