#include "object/elf/debug_folders.h"

#include <fts.h>
#include <stdlib.h>

#include "base/hash.h"
#include "object/elf/sections.h"

#define MAX_ENTRIES 100000

struct listed_file {
    int worth;
    char path[];
};

bool debug_folders_add(struct debug_folders *folders, const char *path)
{
    char *copy = strdup(path);
    if (copy && vector_push(&folders->paths, copy))
        return true;
    free(copy);
    return false;
}

void debug_folders_free(struct debug_folders *folders)
{
    size_t at = 0;
    for (struct table_slot *slot; (slot = table_next(&folders->files, &at));)
        free(table_pointer(slot->value));
    table_clear(&folders->files);
    for (size_t i = 0; i < folders->paths.count; i++)
        free(folders->paths.items[i]);
    free(folders->paths.items);
}

static uint64_t key_of(const char *build_id)
{
    return hash_bytes(0, build_id, strlen(build_id));
}

/* A stripped program often lies beside its debug file, with the same build id. */
static int worth_of(struct object *object)
{
    struct sections *file = sections_open(object);
    int worth = (sections_find(file, ".debug_info") ? 2 : 0) + (sections_find(file, ".symtab") ? 1 : 0);
    sections_close(file);
    return worth;
}

static void list_file(struct debug_folders *folders, struct object *object)
{
    uint64_t key = key_of(object->build_id);
    struct listed_file *old = table_pointer(table_get(&folders->files, key));
    int worth = worth_of(object);
    size_t size = strlen(object->path) + 1;
    struct listed_file *file = old && old->worth >= worth ? NULL : malloc(sizeof *file + size);
    if (!file)
        return;
    file->worth = worth;
    memcpy(file->path, object->path, size);
    free(table_put(&folders->files, key, (uintptr_t)file) ? old : file);
}

static void list_folder(struct debug_folders *folders, char *path)
{
    FTS *walk = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return;
    FTSENT *entry;
    for (int count = 0; count < MAX_ENTRIES && (entry = fts_read(walk)); count++) {
        /* What is in there is found by its path. */
        if (entry->fts_info == FTS_D && entry->fts_level && strcmp(entry->fts_name, ".build-id") == 0)
            fts_set(walk, entry, FTS_SKIP);
        bool is_file = entry->fts_info == FTS_F || entry->fts_info == FTS_SL;
        struct object *object = is_file ? object_open(entry->fts_path, NULL) : NULL;
        if (object && object->build_id[0])
            list_file(folders, object);
        object_unref(object);
    }
    fts_close(walk);
}

const char *debug_folders_find(struct debug_folders *folders, const char *build_id)
{
    for (size_t i = 0; !folders->is_listed && i < folders->paths.count; i++)
        list_folder(folders, folders->paths.items[i]);
    folders->is_listed = true;
    const struct listed_file *file = table_pointer(table_get(&folders->files, key_of(build_id)));
    return file ? file->path : NULL;
}
