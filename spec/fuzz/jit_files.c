/* The input as a perf map and as a jitdump, each read once when half of it has been written. */
#include <string.h>

#include "input.h"

#include "symbolize/jit_file.h"

static void follow(bool (*read_more)(struct jit_file *, uint64_t), const uint8_t *data, size_t size)
{
    struct jit_file file = {.fd = input_file(data, size / 2)};
    read_more(&file, 1);
    input_append(file.fd, data + size / 2, size - size / 2);
    while (read_more(&file, 2))
        continue;
    for (size_t i = 0; !file.code.is_full && i < file.code.entries.count; i++) {
        const struct jit_entry *entry = &file.code.entries.items[i];
        if (!jit_code_find(&file.code, entry->start + entry->size - 1, i) ||
            !strlen(file.code.names.items + entry->name))
            abort();
    }
    jit_file_close(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    follow(jit_file_read_map, data, size);
    follow(jit_file_read_dump, data, size);
    return 0;
}
