/* The text of /proc/PID/maps, and the address space that it builds. */
#include <string.h>

#include "input.h"

#include "process/snapshot.h"

static void ignore_space_end(void *context, struct process *process)
{
    (void)context, (void)process;
}

static void check_mapping(void *context, struct process *process, const struct mapped *mapped,
                          struct image *image)
{
    (void)context;
    const struct mapping *last = process_mapping_at(process, mapped->end - 1), *all = process->mappings.items;
    if (!last || last->image != image || last->start > mapped->start)
        abort();
    for (size_t i = 0; i < process->mappings.count; i++) {
        if (all[i].start >= all[i].end || (i && all[i - 1].end > all[i].start))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct processes processes = {.observer = {NULL, ignore_space_end, check_mapping}};
    struct process *process = processes_add(&processes, NO_SUCH_PID);
    char *text = strndup((const char *)data, size), *rest = text;
    for (char *line; (line = strsep(&rest, "\n"));) {
        struct mapped mapped;
        if (!maps_parse_line(line, &mapped))
            continue;
        mapped.inode = 0; /* so that no path in the input is opened */
        process_map(&processes, process, process->pid, &mapped);
    }
    processes_free(&processes);
    free(text);
    return 0;
}
