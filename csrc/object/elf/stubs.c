#include "object/elf/stubs.h"

#include <elf.h>
#include <stdlib.h>

#define MAX_RELOCATIONS (1 << 24)
#define X86_ENDBR64 0xfa1e0ff3
#define ARM64_BTI_C 0xd503245f

struct plt_target {
    uint64_t resolver; /* of an indirect function, which has no symbol here */
    uint32_t symbol, table;
};

static void load_relocations(struct plt_slots *slots, struct elf_section *section)
{
    Elf64_Rela batch[512];
    uint64_t count = section ? section->size / sizeof *batch : 0;
    for (uint64_t first = 0; first < count && first < MAX_RELOCATIONS; first += ARRAY_LENGTH(batch)) {
        size_t length = count - first < ARRAY_LENGTH(batch) ? count - first : ARRAY_LENGTH(batch);
        if (!section_copy(section, first * sizeof *batch, batch, length * sizeof *batch))
            return;
        for (size_t i = 0; i < length; i++) {
            uint64_t type = ELF64_R_TYPE(batch[i].r_info);
            struct plt_target target = {(uint64_t)batch[i].r_addend, ELF64_R_SYM(batch[i].r_info),
                                        section->link};
            if ((target.symbol || type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE) &&
                vector_push(&slots->targets, target))
                ranges_add(&slots->ranges, batch[i].r_offset, 1, (uint32_t)slots->targets.count - 1);
        }
    }
}

void stubs_free(struct plt_slots *slots)
{
    free(slots->ranges.items);
    free(slots->targets.items);
}

static uint64_t word_at(const struct object *code, uint64_t address)
{
    uint32_t word = 0;
    object_read(code, address, &word, sizeof word);
    return word;
}

/* Steps over an instruction's endbr64 and its bnd prefix. */
static uint64_t x86_opcode_address(const struct object *code, uint64_t address)
{
    address += word_at(code, address) == X86_ENDBR64 ? 4 : 0;
    return address + ((word_at(code, address) & 0xff) == 0xf2);
}

static uint64_t x86_relative(const struct object *code, uint64_t operand)
{
    return operand + 4 + (uint64_t)(int64_t)(int32_t)word_at(code, operand);
}

/* A stub starts with `jmp *slot(%rip)`. */
static uint64_t x86_slot(const struct object *code, const struct elf_section *plt, uint64_t address,
                         uint64_t *start)
{
    /* Without lazy binding or endbr64, the jump is padded to 8 bytes with a two-byte nop. */
    uint64_t size = word_at(code, plt->address + 4) >> 16 == 0x9066 ? 8 : 16;
    *start = address - (address - plt->address) % size;
    uint64_t jump = x86_opcode_address(code, *start);
    return (word_at(code, jump) & 0xffff) == 0x25ff ? x86_relative(code, jump + 2) : 0;
}

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
    return (uint64_t)((int64_t)(value << (64 - bits)) >> (64 - bits));
}

/* A stub has `adrp x16, page` and `ldr x17, [x16, offset]`, after a `bti c` or not, in up to 6 instructions.
 */
static uint64_t arm64_slot(const struct object *code, const struct elf_section *plt, uint64_t address,
                           uint64_t *start)
{
    uint64_t at = (address & ~3ULL) + (word_at(code, address & ~3ULL) == ARM64_BTI_C ? 4 : 0);
    for (int back = 0; back < 6 && at >= plt->address; back++, at -= 4) {
        uint64_t adrp = word_at(code, at), load = word_at(code, at + 4);
        if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
            continue;
        *start = at - (word_at(code, at - 4) == ARM64_BTI_C ? 4 : 0);
        uint64_t pages = sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
        return (at & ~0xfffULL) + (pages << 12) + (load >> 10 & 0xfff) * 8;
    }
    return 0;
}

static const struct elf_section *plt_at(struct sections *code, uint64_t address)
{
    for (size_t i = 0; i < code->list.count; i++) {
        const struct elf_section *section = &code->list.items[i];
        if (address - section->address < section->size && section->flags & SHF_EXECINSTR)
            return strncmp(section->name, ".plt", 4) == 0 || strcmp(section->name, ".iplt") == 0 ? section
                                                                                                 : NULL;
    }
    return NULL;
}

const char *stubs_slot_target(struct plt_slots *slots, struct sections *code, struct symbols *symbols,
                              uint64_t slot)
{
    if (!slots->is_loaded && code->object->is_64_bit) {
        load_relocations(slots, sections_find(code, ".rela.plt"));
        load_relocations(slots, sections_find(code, ".rela.dyn"));
        ranges_sort(&slots->ranges);
        slots->is_loaded = true;
    }
    const struct indexed_range *range = slot ? ranges_find(&slots->ranges, slot) : NULL;
    const struct plt_target *target = range ? &slots->targets.items[range->value] : NULL;
    struct symbol resolver;
    if (target && target->symbol)
        return symbols_entry_name(sections_at(code, target->table), target->symbol);
    return target && symbols_find(symbols, code->object, target->resolver, &resolver) ? resolver.name : NULL;
}

const char *stubs_plt_target(struct plt_slots *slots, struct sections *code, struct symbols *symbols,
                             uint64_t address, uint64_t *start)
{
    const struct elf_section *plt = plt_at(code, address);
    struct object *object = code->object;
    if (!plt)
        return NULL;
    uint64_t slot = object->machine == EM_AARCH64 ? arm64_slot(object, plt, address, start)
                                                  : x86_slot(object, plt, address, start);
    const char *name = stubs_slot_target(slots, code, symbols, slot);
    if (name && name[0])
        return name;
    *start = plt->address;
    return plt->name;
}

static uint64_t jump_target(const struct object *code, uint64_t address)
{
    if (code->machine == EM_AARCH64) {
        address += word_at(code, address) == ARM64_BTI_C ? 4 : 0;
        uint64_t branch = word_at(code, address);
        return branch >> 26 == 5 ? address + (sign_extend(branch, 26) << 2) : 0;
    }
    address = x86_opcode_address(code, address);
    return (word_at(code, address) & 0xff) == 0xe9 ? x86_relative(code, address + 1) : 0;
}

bool stubs_find_jump_to(struct symbols *symbols, const struct object *code, uint64_t start,
                        struct symbol *symbol)
{
    for (size_t i = 0; i < symbols->ranges.count; i++) {
        uint64_t entry = symbols->ranges.items[i].start;
        if (jump_target(code, entry) == start)
            return symbols_find(symbols, symbols->table->file->object, entry, symbol);
    }
    return false;
}
