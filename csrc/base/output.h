/* A file that appears whole or not at all: it is written under another name, then renamed. */
#pragma once

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

/* The errno for another user's link or FIFO, when root is to write. No call here gives it otherwise. */
#define OUTPUT_FOREIGN EMLINK

enum output_access {
    OUTPUT_FOR_CALLER, /* under sudo it belongs to the user who asked */
    OUTPUT_PRIVATE,    /* only this user can read it, and it survives a power cut */
};

struct output {
    FILE *file;
    bool durable;
    char path[PATH_MAX];
    char temporary[PATH_MAX]; /* empty for a device or a pipe, which is written in place */
    char buffer[64 << 10];
};

/* These are false on failure, with errno set and nothing left behind. */
bool output_open(struct output *output, const char *path, enum output_access access);
bool output_commit(struct output *output);
/* Whether output_open would work. Opens no device, and does not wait for a pipe's reader. */
bool output_possible(const char *path);
/* Takes a zeroed or a committed output too, and keeps errno. */
void output_discard(struct output *output);
