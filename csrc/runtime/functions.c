#include "runtime/functions.h"

#include <stdlib.h>

#include "base/hash.h"

#define FIRST_SWEEP 4096

struct image *functions_get(struct functions *functions, const char *kind, const char *name, const char *file)
{
    uint64_t key = hash_bytes(0, kind, strlen(kind));
    key = hash_bytes(hash_bytes(key, name, strlen(name)), file, strlen(file));
    struct image *image = table_pointer(table_get(&functions->by_content, key));
    if (image || !(image = image_new(IMAGE_FUNCTION, file)))
        return image;
    image->frame_kind = kind;
    image->release_names = free;
    if ((image->names = strdup(name)) && table_put(&functions->by_content, key, (uintptr_t)image))
        return image;
    image_unref(image);
    return NULL;
}

void functions_sweep(struct functions *functions)
{
    if (functions->by_content.count < 2 * functions->kept_at_sweep + FIRST_SWEEP)
        return;
    struct table kept = {0};
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&functions->by_content, &cursor));) {
        struct image *image = table_pointer(slot->value);
        if (image->references == 1 || !table_put(&kept, slot->key, slot->value))
            image_unref(image);
    }
    table_clear(&functions->by_content);
    *functions = (struct functions){kept, kept.count};
}

void functions_free(struct functions *functions)
{
    size_t cursor = 0;
    for (struct table_slot *slot; (slot = table_next(&functions->by_content, &cursor));)
        image_unref(table_pointer(slot->value));
    table_clear(&functions->by_content);
}
