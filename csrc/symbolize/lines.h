/* Reads a text file a line at a time, in little memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Calls `visit` with each whole line from *offset, less its line break, until that returns false or `limit`
 * is reached. *offset ends up after the last line, so a file that grows can be resumed. Lines longer than
 * 16 KiB are cut short.
 */
void lines_read(int fd, uint64_t *offset, uint64_t limit, bool (*visit)(void *context, const char *line),
                void *context);
/* Reads a hexadecimal number, with or without 0x, and returns its end; NULL if there is none. */
const char *lines_hex(const char *text, uint64_t *value);
/* Steps over such a number and the spaces that must follow it. */
bool lines_field(const char **text, uint64_t *value);
