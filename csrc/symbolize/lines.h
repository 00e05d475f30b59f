/* Reads a text file a line at a time, in little memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Calls `visit` with each whole line from *offset, less its line break, until that returns false or `limit`
 * is reached. *offset ends up after the last line, so a file that grows can be resumed. Lines longer than
 * 16 KiB are cut short.
 */
void lines_read(int fd, uint64_t *offset, uint64_t limit, bool (*visit)(void *context, char *line),
                void *context);
/* Steps over a hexadecimal number, with or without 0x, and the spaces after it. */
bool lines_hex(char **text, uint64_t *value);
