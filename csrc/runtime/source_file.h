/* The source of a target's script, for what its VM does not keep. */
#pragma once

#include "process/memory.h"

#define MAX_SOURCE_SIZE (1 << 20)

/*
 * The file as the reader's process sees it, for the caller to free; NULL if it cannot be read. A relative
 * path is right unless the process has changed its folder since. If it `must_be_older` than the process, one
 * that was written later is not read.
 */
char *source_file_read(const struct reader *reader, const char *path, bool must_be_older);
