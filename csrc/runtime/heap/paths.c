#include "runtime/heap/paths.h"

#include <stdlib.h>

#include "base/hash.h"

#define MAX_PATHS 100000
#define SPARE_PATHS 20000 /* that only the short ones may take */
#define SHORT_PATH 4
#define MAX_DEPTH 48
#define MAX_CHILDREN 256
#define MAX_ROOT_CHILDREN 4096
#define LONGEST_REPEAT 6

uint32_t paths_name(struct paths *paths, const char *text)
{
    uint64_t key = hash_bytes(0, text, strlen(text));
    uint32_t number = (uint32_t)table_get(&paths->name_numbers, key);
    char *copy = number ? NULL : strdup(text);
    if (number)
        return number;
    if (copy && vector_push(&paths->names, copy)) {
        paths->is_out_of_memory |= !table_put(&paths->name_numbers, key, paths->names.count);
        return (uint32_t)paths->names.count;
    }
    free(copy);
    paths->is_out_of_memory = true;
    return 0;
}

static struct path *path_at(const struct paths *paths, uint32_t number)
{
    return &paths->paths.items[number - 1];
}

/* Where the step leads back to, if it ends a second run of the same names; else 0. */
static uint32_t find_repeat(const struct paths *paths, uint32_t path, uint32_t name)
{
    uint32_t names[2 * LONGEST_REPEAT] = {name}, numbers[2 * LONGEST_REPEAT] = {0};
    size_t count = 1;
    for (; path && count < ARRAY_LENGTH(names); path = path_at(paths, path)->parent, count++) {
        names[count] = path_at(paths, path)->name;
        numbers[count] = path;
    }
    /* A table of tables is no list. */
    if (*paths->names.items[name - 1] == '[' && count > 2 && names[1] == name && names[2] != name)
        return 0;
    for (size_t length = 1; 2 * length <= count; length++) {
        if (memcmp(names, names + length, length * sizeof *names) == 0)
            return numbers[length];
    }
    return 0;
}

static uint32_t add_path(struct paths *paths, uint32_t parent, uint32_t name, uint32_t other)
{
    struct path from = parent ? *path_at(paths, parent) : (struct path){0};
    if (from.depth == MAX_DEPTH ||
        paths->paths.count >= (from.depth < SHORT_PATH ? MAX_PATHS : MAX_PATHS - SPARE_PATHS))
        return parent;
    if (name != other && from.children >= (from.depth > 1 ? MAX_CHILDREN : MAX_ROOT_CHILDREN))
        return paths_step(paths, parent, other, other);
    if (!vector_push(&paths->paths, (struct path){parent, name, (uint16_t)(from.depth + 1), 0, {0}})) {
        paths->is_out_of_memory = true;
        return parent;
    }
    if (parent)
        path_at(paths, parent)->children += from.children < MAX_ROOT_CHILDREN;
    return (uint32_t)paths->paths.count;
}

uint32_t paths_step(struct paths *paths, uint32_t path, uint32_t name, uint32_t other)
{
    uint64_t key = (uint64_t)path << 32 | name;
    uint32_t next = (uint32_t)table_get(&paths->path_numbers, key);
    if (next || !name || !other)
        return next ? next : path;
    next = find_repeat(paths, path, name);
    next = next ? next : add_path(paths, path, name, other);
    if (next && paths->path_numbers.count < 4UL * MAX_PATHS)
        paths->is_out_of_memory |= !table_put(&paths->path_numbers, key, next);
    return next;
}

void paths_count(struct paths *paths, uint32_t path, unsigned type, uint64_t bytes, uint64_t objects)
{
    uint32_t *number = path ? &path_at(paths, path)->sums[type] : NULL;
    if (number && !*number && vector_push(&paths->sums, (struct path_sum){path, type, 0, 0}))
        *number = (uint32_t)paths->sums.count;
    if (!number || !*number) {
        paths->is_out_of_memory = true;
        return;
    }
    paths->sums.items[*number - 1].bytes += bytes;
    paths->sums.items[*number - 1].objects += objects;
}

void paths_clear(struct paths *paths)
{
    for (size_t i = 0; i < paths->names.count; i++)
        free(paths->names.items[i]);
    free(paths->names.items);
    free(paths->paths.items);
    free(paths->sums.items);
    table_clear(&paths->path_numbers);
    table_clear(&paths->name_numbers);
    *paths = (struct paths){0};
}
