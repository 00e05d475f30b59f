/*
 * One ELF file: its identity and where its parts lie. An object does not change once it is open, so the
 * drain thread and the Lua thread share it. An "address" is a file address: the ELF's own virtual address.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "base/error.h"
#include "base/vector.h"

#define BUILD_ID_TEXT_SIZE 129
#define OWN_PATH_SIZE 64

struct segment {
    uint64_t address, offset, size; /* size: the bytes that are in the file */
    bool executable, writable;
};

struct section {
    uint64_t address, offset, size; /* size is 0 if the file has no such section */
};

/* Tells apart two files that had the same path or, one after the other, the same inode. */
struct file_identity {
    uint64_t device, inode, size, modified;
    uint64_t ends; /* a hash of its first and last page, since `cp -p` can leave all the rest as it was */
};

bool file_identity_of(int fd, struct file_identity *identity);

struct object {
    atomic_int references;
    /* Read it with object_read_at: a mapped file that is truncated raises SIGBUS. */
    int fd; /* -1 if `mapping` holds the file in its place, as descriptors are scarce */
    void *mapping;
    int root;               /* the root folder of the process that mapped it, or -1 if that is ours */
    atomic_int *root_users; /* how many objects have that descriptor */
    char *path;             /* as that process saw it */
    const char *name;       /* the last part of the path */
    struct file_identity identity;
    struct timespec status_changed;
    char build_id[BUILD_ID_TEXT_SIZE]; /* hexadecimal; empty if there is none */
    uint16_t machine;                  /* EM_... */
    bool is_64_bit, is_dynamic, is_vdso;
    uint64_t entry;
    VECTOR(struct segment) segments;
    struct section eh_frame_hdr, eh_frame, plt;
    bool has_debug_frame;
    _Atomic(struct fde_index *) fdes; /* built on first use by fde.c, which also says how to free it */
    void (*_Atomic free_fdes)(struct fde_index *);
};

/* Takes over `fd` and `root`, on failure too. */
struct object *object_from_fd(int fd, int root, const char *path, struct error *error);
struct object *object_open(const char *path, struct error *error);
/* The vDSO that this kernel gives to native processes. */
struct object *object_open_vdso(struct error *error);
/* Gives a new object, which has no root, that of another. */
void object_share_root(struct object *object, const struct object *other);
struct object *object_ref(struct object *object);
/* Takes NULL too. */
void object_unref(struct object *object);

const struct segment *object_segment_at(const struct object *object, uint64_t address);
/* Reads up to `size` bytes at an address, as far as its segment goes, and returns how many. */
size_t object_read(const struct object *object, uint64_t address, void *buffer, size_t size);
/* True if all `size` bytes at an offset in the file were there. */
bool object_read_at(const struct object *object, void *buffer, size_t size, uint64_t offset);
/* What the file's identity has become. False if that cannot be told. */
bool object_identity_now(const struct object *object, struct file_identity *identity);
/* A path by which this thread reaches the file. Where a mapping holds it, that takes the rights of a probe.
 */
void object_own_path(const struct object *object, char path[OWN_PATH_SIZE]);
