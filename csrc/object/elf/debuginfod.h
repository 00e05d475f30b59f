/* Debug files from the servers in $DEBUGINFOD_URLS. Without that variable nothing is loaded or sent. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct debuginfod {
    uint64_t timeout_ns; /* for one file; 0 turns the servers off */
    uint64_t resume_ns;
    struct debuginfod_client *client;
    void *library;
};

/* A descriptor for the file, and its path in the library's cache; or -1. */
int debuginfod_fetch(struct debuginfod *servers, const char *build_id, char *path, size_t size);
void debuginfod_close(struct debuginfod *servers);
