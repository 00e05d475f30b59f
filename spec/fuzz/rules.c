/* The input is the code, the .eh_frame and the stack of a minimal ELF file, which is walked from many places.
 */
#include <elf.h>
#include <string.h>

#include "input.h"

#include "object/rules.h"

#define BASE 0x1000

static int wrap(const uint8_t *data, size_t size)
{
    /* A sound CIE and the head of an FDE, so that the input begins as call-frame instructions. */
    static const uint8_t cie[] = {20, 0,    0,  0, 0, 0,    0, 0, 1,    'z', 'R', 0,
                                  1,  0x78, 16, 1, 3, 0x0c, 7, 8, 0x90, 1,   0,   0};
    uint32_t program = size ? data[0] % size : 0;
    const uint32_t fde[] = {12 + program, sizeof cie + 4, BASE, 16};
    size_t whole = sizeof cie + sizeof fde + size;
    struct image {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        Elf64_Shdr sections[3];
        char names[16];
    } image = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_version = EV_CURRENT,
                   .e_entry = BASE + 64,
                   .e_phoff = offsetof(struct image, segment),
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_phnum = 1,
                   .e_shoff = offsetof(struct image, sections),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = 3,
                   .e_shstrndx = 1},
        .segment = {PT_LOAD, PF_X, sizeof image, BASE, BASE, whole, whole, 0},
        .sections = {[1] = {0, SHT_STRTAB, 0, 0, offsetof(struct image, names), sizeof image.names, 0, 0, 0,
                            0},
                     [2] = {1, SHT_PROGBITS, SHF_ALLOC, BASE, sizeof image, whole, 0, 0, 0, 0}},
        .names = "\0.eh_frame",
    };
    int fd = input_file(&image, sizeof image);
    input_append(fd, cie, sizeof cie);
    input_append(fd, fde, sizeof fde);
    input_append(fd, data, size);
    return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rules rules = {.object = object_from_fd(wrap(data, size), -1, "input", NULL)};
    struct rulebook book;
    if (!rules.object || !rulebook_init(&book))
        abort();
    const struct rule_block *block = rules_block(&rules, &book, BASE);
    for (uint64_t address = BASE; block && address < BASE + 96; address += 5) {
        struct stack_copy stack = {.parts = {{0, size, data}}, .count = 1};
        struct unwind_state state = {.known = UW_ALL, .address_mask = ~0ULL, .interrupted = address & 1};
        state.regs[UW_PC] = address;
        const struct unwind_rule *rule = rule_block_find(block, &book, address);
        if (rule->kind > RULE_STOP || (rule->kind == RULE_CFA && rule->cfa_register >= UW_REGISTERS) ||
            rules_ask(&rules, 0, &state, &stack).kind == RULE_ASK)
            abort();
    }
    rules_free(&rules);
    rulebook_free(&book);
    object_unref(rules.object);
    return 0;
}
