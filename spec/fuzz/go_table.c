/* The input is both .gopclntab and the data that holds moduledata, at address 0x1000 of a minimal ELF file.
 */
#include <elf.h>

#include "input.h"

#include "object/go/table.h"

static int wrap(const uint8_t *data, size_t size)
{
    struct image {
        Elf64_Ehdr header;
        Elf64_Shdr sections[4];
        char names[32];
    } image = {
        .header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_version = EV_CURRENT,
                   .e_shoff = offsetof(struct image, sections),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = 4,
                   .e_shstrndx = 1},
        .sections = {[1] = {0, SHT_STRTAB, 0, 0, offsetof(struct image, names), sizeof image.names, 0, 0, 0,
                            0},
                     [2] = {1, SHT_PROGBITS, SHF_ALLOC, 0x1000, sizeof image, size, 0, 0, 0, 0},
                     [3] = {12, SHT_PROGBITS, SHF_ALLOC, 0x1000, sizeof image, size, 0, 0, 0, 0}},
        .names = "\0.gopclntab\0.go.module",
    };
    int fd = input_file(&image, sizeof image);
    input_append(fd, data, size);
    return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct object *object = object_from_fd(wrap(data, size), -1, "input", NULL);
    struct go_table *table = object ? go_table_open(object) : NULL;
    struct go_function function;
    struct source_frames frames;
    for (uint64_t i = 0; table && i < 8 && go_table_get(table, i, &function); i++) {
        for (struct go_range range = go_table_sp_ranges(table, &function); go_range_next(&range);)
            if (range.start > range.end || range.end > function.end)
                abort();
        uint64_t address = function.start + i;
        if (go_table_find(table, address, &function))
            go_table_frames(table, &function, address, &frames);
    }
    go_table_close(table);
    object_unref(object);
    return 0;
}
