#include "process/regions.h"

#include <stdlib.h>
#include <string.h>

static size_t first_after(const regions *all, uint64_t address)
{
    size_t low = 0, high = all->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (all->items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct region *regions_from(const regions *all, uint64_t address)
{
    size_t at = first_after(all, address);
    return at < all->count ? &all->items[at] : NULL;
}

static struct region part_of(struct region whole, uint64_t start, uint64_t end)
{
    return (struct region){start, end, image_ref(whole.name), whole.is_stack};
}

void regions_add(regions *all, const struct mapped *mapped)
{
    bool is_plain = !mapped->path[0] || strcmp(mapped->path, "//anon") == 0;
    struct image *name = mapped->start < mapped->end && vector_reserve(all, all->count + 2)
                             ? image_new(IMAGE_UNREADABLE, is_plain ? "[anon]" : mapped->path)
                             : NULL;
    if (!name)
        return;
    struct region *items = all->items, parts[3];
    size_t first = first_after(all, mapped->start), last = first, count = 0;
    while (last < all->count && items[last].start < mapped->end)
        last++;
    if (first < last && items[first].start < mapped->start)
        parts[count++] = part_of(items[first], items[first].start, mapped->start);
    parts[count++] = (struct region){mapped->start, mapped->end, name, strcmp(mapped->path, "[stack]") == 0};
    if (first < last && items[last - 1].end > mapped->end)
        parts[count++] = part_of(items[last - 1], mapped->end, items[last - 1].end);
    for (size_t i = first; i < last; i++)
        image_unref(items[i].name);
    memmove(items + first + count, items + last, (all->count - last) * sizeof *items);
    memcpy(items + first, parts, count * sizeof *items);
    all->count += count - (last - first);
}

void regions_copy(regions *all, const regions *from)
{
    for (size_t i = 0; i < from->count && vector_push(all, from->items[i]); i++)
        image_ref(from->items[i].name);
}

void regions_free(regions *all)
{
    for (size_t i = 0; i < all->count; i++)
        image_unref(all->items[i].name);
    free(all->items);
}
