#include "symbolize/symbolizer.h"

#include <stdlib.h>

#include "base/file.h"
#include "object/fde.h"
#include "object/symbols.h"
#include "symbolize/kallsyms.h"

#define MAX_FILES 64

struct cached_file {
    struct sections *sections;
    struct symbols symbols;
};

struct symbolizer {
    struct cached_file files[MAX_FILES];
    size_t next;
    struct kallsyms kallsyms;
    bool has_kallsyms;
};

struct symbolizer *symbolizer_new(void)
{
    return calloc(1, sizeof(struct symbolizer));
}

static void release(struct cached_file *file)
{
    symbols_free(&file->symbols);
    sections_close(file->sections);
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    for (size_t i = 0; i < MAX_FILES; i++)
        release(&symbolizer->files[i]);
    kallsyms_free(&symbolizer->kallsyms);
    free(symbolizer);
}

static struct cached_file *file_of(struct symbolizer *symbolizer, struct object *object)
{
    for (size_t i = 0; i < MAX_FILES; i++)
        if (symbolizer->files[i].sections && symbolizer->files[i].sections->object == object)
            return &symbolizer->files[i];
    struct cached_file *file = &symbolizer->files[symbolizer->next++ % MAX_FILES];
    release(file);
    file->sections = sections_open(object);
    struct elf_section *table = sections_find(file->sections, ".symtab");
    symbols_load(&file->symbols, table ? table : sections_find(file->sections, ".dynsym"));
    return file;
}

void symbolizer_name_native(struct symbolizer *symbolizer, struct object *object, uint64_t address,
                            struct answer *answer)
{
    answer_reset(answer, object->name, address, "no symbols");
    struct symbol symbol;
    struct fde fde;
    if (symbols_find(&file_of(symbolizer, object)->symbols, object, address, &symbol)) {
        answer_name(answer, symbol.name, symbol.start);
    } else if (fde_find(object, address, &fde)) {
        answer->start = fde.start;
        fde_free(&fde);
    }
}

void symbolizer_name_kernel(struct symbolizer *symbolizer, uint64_t address, struct answer *answer)
{
    if (!symbolizer->has_kallsyms) {
        int fd = file_open_regular(-1, "/proc/kallsyms");
        kallsyms_load(&symbolizer->kallsyms, fd);
        file_close(&fd);
        symbolizer->has_kallsyms = true;
    }
    answer_reset(answer, "[kernel]", address,
                 symbolizer->kallsyms.is_hidden ? "kernel symbols hidden" : "outside every symbol");
    kallsyms_find(&symbolizer->kallsyms, address, answer);
}

void symbolizer_name_jit(struct symbolizer *symbolizer, struct jit_source *source, uint64_t address,
                         uint32_t version, struct answer *answer)
{
    (void)symbolizer, (void)source, (void)version;
    answer_reset(answer, "[jit]", address, "no JIT map");
}
