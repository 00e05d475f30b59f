#include "process/copies.h"

#include <unistd.h>

#define LOOK_SIZE 4096
#define MAX_LOOKS 256
/* Breakpoints and probes that were in the code get copied too. */
#define MAX_CHANGED_BYTES 16

struct address_range copy_overlap(const struct object *object, uint64_t bias, struct address_range range)
{
    struct address_range best = {0, 0};
    for (size_t i = 0; i < object->segments.count; i++) {
        const struct segment *text = &object->segments.items[i];
        uint64_t start = text->address + bias, end = start + text->size;
        start = start > range.start ? start : range.start;
        end = end < range.end ? end : range.end;
        if (text->executable && start < end && end - start > best.end - best.start)
            best = (struct address_range){start, end};
    }
    return best;
}

bool copy_find_bias(const struct object *object, uint64_t start, uint64_t offset, struct address_range range,
                    uint64_t *bias)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    /* Segments may share a page of the file. A mapping that begins there is the later one's. */
    for (size_t i = object->segments.count; i-- > 0;) {
        const struct segment *segment = &object->segments.items[i];
        if (offset < (segment->offset & ~(page - 1)) || offset >= segment->offset + segment->size)
            continue;
        *bias = start - offset - (segment->address - segment->offset);
        if (copy_overlap(object, *bias, range).end)
            return true;
    }
    return false;
}

static bool matches_at(struct reader *reader, const struct object *object, uint64_t bias, uint64_t address,
                       uint64_t end)
{
    uint8_t ours[LOOK_SIZE], theirs[LOOK_SIZE];
    size_t size = end - address < LOOK_SIZE ? end - address : LOOK_SIZE, changed = 0;
    if (object_read(object, address - bias, ours, size) != size ||
        reader_read(reader, address, theirs, size) != (ssize_t)size)
        return false;
    for (size_t i = 0; i < size; i++)
        changed += ours[i] != theirs[i];
    return changed * LOOK_SIZE <= MAX_CHANGED_BYTES * size;
}

bool copy_matches(struct reader *reader, const struct object *object, uint64_t bias,
                  struct address_range overlap, uint64_t address)
{
    uint64_t size = overlap.end - overlap.start, stride = (size / (MAX_LOOKS * LOOK_SIZE) + 1) * LOOK_SIZE;
    uint64_t own = address - overlap.start;
    if (own >= size || !matches_at(reader, object, bias, address - own % LOOK_SIZE, overlap.end))
        return false;
    for (uint64_t into = 0; into < size; into += stride) {
        if (!matches_at(reader, object, bias, overlap.start + into, overlap.end))
            return false;
    }
    return true;
}
