#include "runtime/expect.h"

#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/child.h"
#include "base/clock.h"
#include "base/file.h"
#include "runtime/registry.h"

#define MAX_WORDS 16
#define SCRIPT_START 2048
#define BETWEEN_WORDS " \t\n;&|()'\""

struct expecting {
    struct vms *vms;
    struct images *images;
    int words_left;
};

/* The image is the one that its mapping will find. NULL if there is no such ELF file. */
static struct image *expect_file(const struct expecting *expecting, const char *name)
{
    char path[PATH_MAX];
    struct stat status;
    if (stat(name, &status) < 0 || !S_ISREG(status.st_mode) || !realpath(name, path))
        return NULL;
    pid_t own = getpid();
    struct mapped mapped = {.device = status.st_dev, .inode = status.st_ino, .path = path};
    struct image *image =
        images_get(expecting->images, &mapped, &(struct viewers){own, {own}}, clock_ns(CLOCK_MONOTONIC));
    vms_know(expecting->vms, image);
    return image && image->kind == IMAGE_ELF ? image : NULL;
}

/* Where the loader is likely to find it. A wrong guess costs only the first samples. */
static void expect_library(const struct expecting *expecting, const char *program, const char *name)
{
    const char *given = getenv("LD_LIBRARY_PATH");
    char folders[2 * PATH_MAX], path[PATH_MAX], *rest = folders;
    snprintf(folders, sizeof folders,
             "%s:%.*s../lib:/usr/local/lib:/usr/lib/%s-linux-gnu:/usr/lib64:/usr/lib", given ? given : "",
             (int)(basename(program) - program), program, UW_CALL_PUSH ? "x86_64" : "aarch64");
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        if ((size_t)snprintf(path, sizeof path, "%s/%s", folder, name) < sizeof path &&
            expect_file(expecting, path))
            return;
    }
}

static void expect_libraries(const struct expecting *expecting, const struct image *program)
{
    struct sections *file = program->rules.object->is_64_bit ? sections_open(program->rules.object) : NULL;
    struct elf_section *dynamic = sections_find(file, ".dynamic");
    Elf64_Dyn entry;
    for (uint64_t at = 0; section_copy(dynamic, at, &entry, sizeof entry) && entry.d_tag != DT_NULL;
         at += sizeof entry) {
        const char *name = entry.d_tag == DT_NEEDED
                               ? section_string(sections_at(file, dynamic->link), entry.d_un.d_val)
                               : NULL;
        for (size_t i = 0; name && i < runtime_count; i++) {
            if (runtime_registry[i].runtime->is_library && runtime_registry[i].runtime->is_library(name))
                expect_library(expecting, program->path, name);
        }
    }
    sections_close(file);
}

static void expect_words(struct expecting *expecting, const char *text, size_t size);

/* A wrapper may work its program out, and then is likely to mention one that is named as a VM's library is.
 */
static void expect_named(const struct expecting *expecting, char *text)
{
    char library[NAME_MAX], path[PATH_MAX];
    for (const char *word; (word = strsep(&text, BETWEEN_WORDS "="));) {
        snprintf(library, sizeof library, "lib%s", basename(word));
        for (size_t i = 0; i < runtime_count; i++) {
            const struct runtime *runtime = runtime_registry[i].runtime;
            if (runtime->is_library && runtime->is_library(library) &&
                child_find_program(word, path, sizeof path))
                expect_file(expecting, path);
        }
    }
}

/* Its interpreter, and whatever it hands over to. */
static void expect_script(struct expecting *expecting, const char *path)
{
    char text[SCRIPT_START + 1] = "";
    int fd = file_open_regular(-1, path);
    if (fd >= 0 && read(fd, text, SCRIPT_START) > 2 && strncmp(text, "#!", 2) == 0) {
        expect_words(expecting, text + 2, strcspn(text + 2, "\n"));
        for (const char *at = text; (at = strstr(at, "exec "));) {
            at += strlen("exec ");
            expect_words(expecting, at, strcspn(at, "\n"));
        }
        expect_named(expecting, text);
    }
    file_close(&fd);
}

static void expect_program(struct expecting *expecting, const char *path)
{
    if (access(path, X_OK) < 0)
        return;
    const struct image *image = expect_file(expecting, path);
    if (image)
        expect_libraries(expecting, image);
    else
        expect_script(expecting, path);
}

static void expect_words(struct expecting *expecting, const char *text, size_t size)
{
    char *copy = strndup(text, size), *rest = copy, path[PATH_MAX];
    for (const char *word; expecting->words_left > 0 && (word = strsep(&rest, BETWEEN_WORDS));) {
        if (!*word || *word == '-' || strpbrk(word, "=$"))
            continue;
        expecting->words_left--;
        if (child_find_program(word, path, sizeof path))
            expect_program(expecting, path);
    }
    free(copy);
}

void expect_command(struct vms *vms, struct images *images, const char *program, const char *words)
{
    struct expecting expecting = {vms, images, MAX_WORDS};
    expect_program(&expecting, program);
    expect_words(&expecting, words, strlen(words));
}
