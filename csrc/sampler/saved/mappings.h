/* The code that a saved recording has mapped. Nothing is opened until the caller says where a file is now. */
#pragma once

#include "perf/saved.h"
#include "process/image.h"

#define SAVED_BUILD_ID_BYTES 20

struct saved_mapping {
    pid_t pid;
    struct mapped mapped;                        /* its path lies in the record */
    char build_id[2 * SAVED_BUILD_ID_BYTES + 1]; /* if the record has one in place of the inode */
    enum { SAVED_DATA, SAVED_KERNEL, SAVED_GENERATED, SAVED_FILE } kind;
};

struct saved_file {
    struct saved_mapping first;
    struct image *image;
};

/* A zeroed one is empty. It has the kernel's own mappings too. */
struct saved_files {
    VECTOR(struct saved_file) list;
    struct table by_identity;
};

/* Of a PERF_RECORD_MMAP or MMAP2. */
bool saved_mapping_decode(const struct saved_record *record, struct saved_mapping *mapping);
/* Adds the file if it is new. NULL only when memory runs out. */
struct saved_file *saved_files_get(struct saved_files *files, const struct saved_mapping *mapping);
/*
 * Takes what is at `path`, or without one our own vDSO, for the file, provided that it has the build id. With
 * no build id it must have the recorded inode, and not have been written after `recorded` (CLOCK_REALTIME).
 */
bool saved_file_open(struct saved_file *file, const char *path, const char *build_id, int64_t recorded);
void saved_files_free(struct saved_files *files);
