/* go_ranges FILE: prints "NAME FLAGS START END DELTA" for each range of each function in Go's table. */
#include <inttypes.h>
#include <stdio.h>

#include "object/go/table.h"

int main(int argc, char **argv)
{
    struct object *object = argc == 2 ? object_open(argv[1], NULL) : NULL;
    struct go_table *table = object ? go_table_open(object) : NULL;
    struct go_function listed, function;
    int status = table ? 0 : 1;
    for (uint64_t i = 0; table && go_table_get(table, i, &listed); i++) {
        if (!go_table_find(table, listed.start, &function))
            continue;
        for (struct go_range range = go_table_sp_ranges(table, &function); go_range_next(&range);)
            printf("%s %d %" PRIx64 " %" PRIx64 " %d\n", function.name, function.flags, range.start,
                   range.end, range.value);
    }
    go_table_close(table);
    object_unref(object);
    return status;
}
