/* Reads the entries of a section, which may be damaged. */
#pragma once

#include "base/cursor.h"
#include "bpf/runtime/python/vm.h"
#include "runtime/runtime.h"

struct py_item {
    struct py_entry entry;
    enum py_kind kind;
    uint32_t place;
    size_t index; /* of its first word */
    /* These count if it is described. */
    struct py_description description;
    struct py_part {
        struct py_text head;
        struct cursor bytes;
    } name, file, lines;
};

static inline void py_take(struct cursor *in, void *into, size_t size)
{
    struct cursor bytes = cursor_take(in, size);
    if (bytes.failed)
        memset(into, 0, size);
    else
        memcpy(into, bytes.at, size);
}

static inline void py_take_part(struct cursor *in, struct py_part *part)
{
    py_take(in, &part->head, sizeof part->head);
    uint64_t size = part->head.width ? part->head.size : 0;
    part->bytes = cursor_take(in, size);
    cursor_take(in, -size % 8);
}

/* Visits each, from *at = PY_FIRST_ENTRY. */
static inline bool py_next_item(struct vm_section section, size_t *at, struct py_item *item)
{
    if (*at >= section.count)
        return false;
    struct cursor in = cursor_over(section.words + *at, 8 * (section.count - *at));
    py_take(&in, &item->entry, sizeof item->entry);
    item->kind = item->entry.detail & PY_KIND_BITS;
    item->place = item->entry.detail >> PY_PLACE_SHIFT;
    item->index = *at;
    if (item->entry.detail & PY_DESCRIBED) {
        py_take(&in, &item->description, sizeof item->description);
        py_take_part(&in, &item->name);
        py_take_part(&in, &item->file);
        py_take_part(&in, &item->lines);
    }
    *at = section.count - (size_t)(in.end - in.at) / 8;
    return !in.failed;
}
