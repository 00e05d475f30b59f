/* A body of code that processes map, and that frames point into long after those have exited. */
#pragma once

#include <sys/types.h>

#include "object/unwind/rules.h"

#define MAX_VIEWERS 4

/* An executable mapping, as the kernel reports it. */
struct mapped {
    uint64_t start, end, offset;
    uint64_t device, inode, generation; /* the generation is 0 where it is not known */
    const char *path;
};

struct image {
    atomic_int references;
    enum image_kind {
        IMAGE_ELF,
        IMAGE_UNREADABLE, /* a file that could not be opened, or a mapping of the kernel's own */
        IMAGE_GENERATED,  /* a process's anonymous code, and files that are not ELF */
        IMAGE_FUNCTION,   /* a function of a VM: `names` is its name, and `path` its source */
    } kind;
    struct rules rules; /* `rules.object` is the file; the rest is the drain thread's */
    char *path;
    void *names; /* whatever the layers above keep: generated code's names, or an ELF file's VMs */
    void (*release_names)(void *names);
    const char *frame_kind; /* of a function */
    uint64_t last_mapped;
    bool is_familiar;       /* a target has mapped it before, and it could be read */
    uint64_t root_key;      /* the same for files with the same root */
    bool lacked_descriptor; /* it is unreadable for no other reason, and `identity` finds it again */
    struct mapped identity;
};

/* Those who may see a file by its path: the thread that mapped it, its process, and that one's ancestors. */
struct viewers {
    pid_t thread, line[MAX_VIEWERS];
};

/* The files that have been opened, by identity, so that processes share their rules. */
struct images {
    struct table by_identity;
    uint64_t
        out_of_descriptors; /* how many files, and lists of mappings, could not be opened for want of one */
};

bool is_out_of_descriptors(int code);
bool mapped_is_anonymous(const struct mapped *mapped);
/* Whether an open file has the inode that was mapped. */
bool mapped_is_file(const struct mapped *mapped, int fd);

struct image *image_new(enum image_kind kind, const char *path);
struct image *image_ref(struct image *image);
/* Takes NULL too. Safe from any thread. */
void image_unref(struct image *image);

/* The image of a mapping, borrowed; NULL if it is generated code or memory has run out. */
struct image *images_get(struct images *images, const struct mapped *mapped, const struct viewers *viewers,
                         uint64_t now);
/* Closes the files that nothing has used for a while. */
void images_sweep(struct images *images, uint64_t now);
void images_free(struct images *images);
