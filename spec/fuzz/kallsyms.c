#include "input.h"

#include "symbolize/kallsyms.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct kallsyms table;
    int fd = input_file(data, size);
    kallsyms_load(&table, fd);
    for (size_t i = 0; i < table.ranges.count; i++) {
        struct answer answer;
        uint64_t address = table.ranges.items[i].start + i;
        answer_reset(&answer, "", address, "");
        if (kallsyms_find(&table, address, &answer) &&
            (answer.start > address || !kallsyms_address_of(&table, answer.frames.items[0].name)))
            abort();
    }
    kallsyms_free(&table);
    close(fd);
    return 0;
}
