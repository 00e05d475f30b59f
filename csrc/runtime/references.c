#include "runtime/references.h"

#include <dwarf.h>
#include <elf.h>
#include <stdlib.h>

#include "object/elf/fde.h"

#define PIECE_SIZE (128 << 10)
#define PIECE_OVERLAP 128 /* longer than any text or run of instructions that is looked for */

/* A stretch of a file, read a piece at a time. */
struct piece {
    const struct object *object;
    uint64_t address, end;
    uint8_t *bytes;
    size_t size;
};

/* Frees the bytes after the last piece. */
static bool next_piece(struct piece *piece)
{
    piece->address += piece->bytes ? PIECE_SIZE : 0;
    if (!piece->bytes)
        piece->bytes = malloc(PIECE_SIZE + PIECE_OVERLAP);
    if (piece->bytes && piece->address < piece->end) {
        uint64_t left = piece->end - piece->address, most = PIECE_SIZE + PIECE_OVERLAP;
        if ((piece->size =
                 object_read(piece->object, piece->address, piece->bytes, left < most ? left : most)))
            return true;
    }
    free(piece->bytes);
    piece->bytes = NULL;
    return false;
}

static uint64_t scan_for_text(const struct elf_section *section, char first, const char *rest)
{
    struct piece piece = {section->file->object, section->address, section->address + section->size, NULL, 0};
    while (next_piece(&piece)) {
        const uint8_t *end = piece.bytes + piece.size;
        for (const uint8_t *at = piece.bytes;
             (at = memmem(at + 1, (size_t)(end - at - 1), rest, strlen(rest)));) {
            if (at[-1] == (uint8_t)first) {
                uint64_t address = piece.address + (uint64_t)(at - 1 - piece.bytes);
                free(piece.bytes);
                return address;
            }
        }
    }
    return 0;
}

uint64_t find_text(struct file_search *search, char first, const char *rest)
{
    /* Related runtimes start from the same sign, and most files have none. */
    if (rest != search->latest.rest || first != search->latest.first)
        search->latest = (struct sought_text){rest, first, scan_for_text(search->texts, first, rest)};
    return search->latest.address;
}

struct code_range function_at(struct object *object, uint64_t address)
{
    struct fde fde;
    if (!fde_find(object, address, &fde))
        return (struct code_range){0, 0};
    struct code_range range = {fde.start, fde.end - fde.start};
    fde_free(&fde);
    return range;
}

static uint32_t int_at(const struct piece *piece, size_t at)
{
    uint32_t value = 0;
    if (at + sizeof value <= piece->size)
        memcpy(&value, piece->bytes + at, sizeof value);
    return value;
}

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
    uint64_t sign = 1ULL << (bits - 1);
    return ((value & (2 * sign - 1)) ^ sign) - sign;
}

static size_t instruction_step(const struct object *object)
{
    return object->machine == EM_AARCH64 ? 4 : 1;
}

/* What the bytes at a place would load as an address: lea or mov on x86-64, adrp and then add on arm64. Of
 * several additions it is the one that gives `wanted`, unless that is 0. */
static uint64_t load_at(const struct piece *piece, size_t at, uint64_t wanted)
{
    uint64_t here = piece->address + at;
    if (piece->object->machine != EM_AARCH64) {
        uint8_t first = piece->bytes[at];
        return first == 0x8d            ? here + 6 + sign_extend(int_at(piece, at + 2), 32)
               : (first & 0xf8) == 0xb8 ? int_at(piece, at + 1)
                                        : 0;
    }
    uint32_t code = int_at(piece, at);
    uint64_t page = (here >> 12) + sign_extend((code >> 5 << 2 & 0x1ffffc) | (code >> 29 & 3), 21);
    if ((code & 0x9f000000) != 0x90000000 || (wanted && page != wanted >> 12))
        return 0;
    for (size_t next = 4; next < PIECE_OVERLAP; next += 4) {
        uint32_t addition = int_at(piece, at + next);
        uint64_t address = page << 12 | (addition >> 10 & 0xfff);
        if ((addition & 0xffc003e0) == (0x91000000 | (code & 31) << 5) && (!wanted || address == wanted))
            return address;
    }
    return 0;
}

/* Where the bytes at a place would jump or call to; 0 if they would not. */
static uint64_t target_at(const struct piece *piece, size_t at, bool calls)
{
    uint64_t here = piece->address + at;
    if (piece->object->machine == EM_AARCH64) {
        uint32_t code = int_at(piece, at);
        return code >> 26 == 0x05 || (calls && code >> 26 == 0x25) ? here + 4 * sign_extend(code, 26) : 0;
    }
    uint32_t code = int_at(piece, at);
    if ((code & 0xf0ff) == 0x800f) /* a conditional jump */
        return here + 6 + sign_extend(int_at(piece, at + 2), 32);
    uint8_t first = piece->bytes[at];
    return first == 0xe9 || (calls && first == 0xe8) ? here + 5 + sign_extend(int_at(piece, at + 1), 32) : 0;
}

static struct code_range find_reference(struct object *object, struct code_range code,
                                        struct code_range wanted)
{
    for (struct piece piece = {object, code.start, code.start + code.size, NULL, 0}; next_piece(&piece);) {
        for (size_t at = 0; at < piece.size; at += instruction_step(object)) {
            if (wanted.size
                    ? target_at(&piece, at, true) == wanted.start && !range_has(wanted, piece.address + at)
                    : load_at(&piece, at, wanted.start) == wanted.start) {
                free(piece.bytes);
                return function_at(object, piece.address + at);
            }
        }
    }
    return (struct code_range){0, 0};
}

struct code_range find_user(const struct elf_section *code, uint64_t address)
{
    return find_reference(code->file->object, (struct code_range){code->address, code->size},
                          (struct code_range){address, 0});
}

bool function_uses(struct object *object, struct code_range function, uint64_t address)
{
    return address && find_reference(object, function, (struct code_range){address, 0}).size;
}

struct code_range find_caller(const struct elf_section *code, struct code_range function)
{
    return find_reference(code->file->object, (struct code_range){code->address, code->size}, function);
}

enum reference { BY_JUMP, BY_CALL_OR_JUMP, BY_ADDRESS, BY_JUMP_INTO };

bool any_range_has(const range_list *ranges, uint64_t address)
{
    for (size_t i = 0; i < ranges->count; i++) {
        if (range_has(ranges->items[i], address))
            return true;
    }
    return false;
}

static void list_functions(struct object *object, struct code_range function, enum reference how,
                           range_list *targets)
{
    struct piece piece = {object, function.start, function.start + function.size, NULL, 0};
    if (!next_piece(&piece))
        return;
    for (size_t at = 0; at < piece.size; at += instruction_step(object)) {
        uint64_t target =
            how == BY_ADDRESS ? load_at(&piece, at, 0) : target_at(&piece, at, how == BY_CALL_OR_JUMP);
        if (!target || range_has(function, target) || (how == BY_JUMP_INTO && any_range_has(targets, target)))
            continue;
        struct code_range found = function_at(object, target);
        if ((how == BY_JUMP_INTO ? found.size : found.start == target) && !vector_push(targets, found))
            break;
    }
    free(piece.bytes);
}

void list_targets(struct object *object, struct code_range function, bool calls, range_list *targets)
{
    list_functions(object, function, calls ? BY_CALL_OR_JUMP : BY_JUMP, targets);
}

void list_pointers(struct object *object, struct code_range function, range_list *targets)
{
    list_functions(object, function, BY_ADDRESS, targets);
}

/* A function's rules first change after an instruction. Those of a part begin with its owner's frame. */
static bool is_part(struct object *object, struct code_range code)
{
    struct fde fde;
    if (!fde_find(object, code.start, &fde))
        return false;
    uint64_t first = cursor_unsigned(&fde.program, 1);
    fde_free(&fde);
    return first > DW_CFA_advance_loc4 && (first & 0xc0) != DW_CFA_advance_loc;
}

void list_parts(struct object *object, struct code_range function, range_list *parts)
{
    range_list targets = {0};
    list_functions(object, function, BY_JUMP_INTO, &targets);
    for (size_t i = 0; i < targets.count; i++) {
        if (is_part(object, targets.items[i]) && !vector_push(parts, targets.items[i]))
            break;
    }
    free(targets.items);
}

struct code_range find_owner(struct object *object, struct code_range code)
{
    range_list targets = {0}, parts = {0};
    struct code_range owner = code;
    if (is_part(object, code))
        list_functions(object, code, BY_JUMP_INTO, &targets);
    /* Bytes that only look like a jump lead anywhere, but nothing there leads back. */
    for (size_t i = 0; i < targets.count && !any_range_has(&parts, code.start); i++) {
        if (!is_part(object, targets.items[i]))
            list_parts(object, targets.items[i], &parts);
        owner = any_range_has(&parts, code.start) ? targets.items[i] : code;
    }
    free(targets.items);
    free(parts.items);
    return owner;
}
