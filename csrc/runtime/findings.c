#include "runtime/findings.h"

#include <stdlib.h>

#include "runtime/registry.h"

#define MAX_SEARCHED_SIZE (512 << 20)

static void release(void *names)
{
    struct findings *findings = names;
    for (size_t i = 0; i < runtime_count; i++) {
        if (findings->files[i])
            runtime_registry[i].runtime->free_file(findings->files[i]);
    }
    pthread_mutex_destroy(&findings->lock);
    free(findings);
}

struct findings *findings_add(struct image *image)
{
    struct findings *findings = calloc(1, sizeof *findings);
    if (findings) {
        pthread_mutex_init(&findings->lock, NULL);
        image->names = findings;
        image->release_names = release;
    }
    return findings;
}

static void search_file(struct findings *findings, struct object *object)
{
    struct sections *file = object->is_64_bit && !object->is_vdso ? sections_open(object) : NULL;
    if (!file)
        return;
    struct file_search search = {file, sections_find(file, ".rodata"), sections_find(file, ".text"), {0}};
    bool is_searchable = search.texts && search.code && search.texts->size < MAX_SEARCHED_SIZE &&
                         search.code->size < MAX_SEARCHED_SIZE;
    for (size_t i = 0; is_searchable && i < runtime_count; i++) {
        const struct runtime *runtime = runtime_registry[i].runtime;
        if ((findings->files[i] = runtime->detect(&search))) {
            findings->files[i]->runtime = runtime;
            findings->has_vm = true;
        }
    }
    sections_close(file);
}

const struct findings *findings_search(const struct image *image)
{
    struct findings *findings = findings_of(image);
    pthread_mutex_lock(&findings->lock);
    if (!findings->is_searched)
        search_file(findings, image->rules.object);
    findings->is_searched = true;
    pthread_mutex_unlock(&findings->lock);
    return findings;
}
