#include "symbolize/kernel.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"

#define KERNEL_MODULE "[kernel]"
#define BPF_MODULE "[bpf]"
#define LIVE_TABLE "/proc/kallsyms"
#define TABLE_LIFE_NS (10 * NS_PER_SECOND)

static bool read_table(struct kernel_names *names, const char *path)
{
    int fd = strcmp(path, LIVE_TABLE) == 0 ? open(path, O_RDONLY | O_CLOEXEC) : file_open_regular(-1, path);
    if (fd < 0)
        return false;
    kallsyms_free(&names->table);
    kallsyms_load(&names->table, fd);
    file_close(&fd);
    return true;
}

bool kernel_names_use_file(struct kernel_names *names, const char *path)
{
    names->is_saved = true;
    return read_table(names, path);
}

void kernel_names_free(struct kernel_names *names)
{
    if (names->tried_lookup)
        kernel_lookup_close(&names->lookup);
    kernel_log_unref(names->log);
    kallsyms_free(&names->table);
    free(names->asked.items);
    free(names->asked_names.items);
}

/* Modules and BPF programs come and go. True if the table was read anew. */
static bool refresh_table(struct kernel_names *names)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (names->is_saved || (names->read_at_ns && now - names->read_at_ns < TABLE_LIFE_NS))
        return false;
    names->read_at_ns = now;
    return read_table(names, LIVE_TABLE);
}

/* Only kallsyms says that a symbol is a BPF program's; elsewhere its name does, by the program's tag. */
static bool is_bpf_program(const char *name)
{
    return strncmp(name, "bpf_prog_", 9) == 0 && strspn(name + 9, "0123456789abcdef") == 16;
}

static void remember(struct kernel_names *names, uint64_t start, uint64_t size)
{
    size_t at = ranges_rank(&names->asked, start), place = names->asked_names.count,
           length = strlen(names->text) + 1;
    if (!vector_reserve(&names->asked_names, place + length) ||
        !ranges_add(&names->asked, start, size, (uint32_t)place))
        return;
    memcpy(names->asked_names.items + place, names->text, length);
    names->asked_names.count += length;
    struct indexed_range *all = names->asked.items, added = all[names->asked.count - 1];
    memmove(all + at + 1, all + at, (names->asked.count - 1 - at) * sizeof *all);
    all[at] = added;
}

static bool ask_kernel(struct kernel_names *names, uint64_t address, struct answer *answer)
{
    const struct indexed_range *known = ranges_find(&names->asked, address);
    if (known) {
        answer_name(answer, names->asked_names.items + known->value, known->start);
        return true;
    }
    if (!names->tried_lookup)
        kernel_lookup_open(&names->lookup);
    names->tried_lookup = true;
    if (!kernel_lookup_run(&names->lookup, address, names->text))
        return false;
    char *offset = strchr(names->text, '+');
    if (offset) {
        *offset++ = '\0';
        char *size;
        answer_name(answer, names->text, address - strtoull(offset, &size, 16));
        answer->module = strchr(offset, '[') ? strchr(offset, '[') : KERNEL_MODULE;
        /* Modules and generated code come and go. */
        if (*size == '/' && !strchr(offset, '[') && !strstr(names->text, "bpf_") &&
            !strstr(names->text, "trampoline"))
            remember(names, answer->start, strtoull(size + 1, NULL, 16));
    }
    return true;
}

static void search_table(struct kernel_names *names, uint64_t address, struct answer *answer)
{
    bool is_in_image =
        kallsyms_find(&names->table, address, answer) && strcmp(answer->module, KERNEL_MODULE) == 0;
    if (!is_in_image && refresh_table(names)) {
        answer_reset(answer, KERNEL_MODULE, address, "outside every symbol");
        kallsyms_find(&names->table, address, answer);
    }
    if (!names->table.ranges.count)
        answer->unknown = "kernel symbols hidden";
}

void kernel_names_find(struct kernel_names *names, uint64_t address, struct answer *answer)
{
    uint64_t start;
    answer_reset(answer, KERNEL_MODULE, address, "outside every symbol");
    if (kernel_log_find(names->log, address, &start, names->text, sizeof names->text))
        answer_name(answer, names->text, start);
    else if (names->is_saved || !ask_kernel(names, address, answer))
        search_table(names, address, answer);
    if (!answer->unknown && is_bpf_program(answer->frames.items[0].name))
        answer->module = BPF_MODULE;
}

uint64_t kernel_names_address_of(struct kernel_names *names, const char *name)
{
    refresh_table(names);
    return kallsyms_address_of(&names->table, name);
}
