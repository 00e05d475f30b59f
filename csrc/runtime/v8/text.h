/* The text of a heap's strings. */
#pragma once

#include "runtime/v8/reading.h"

bool v8_is_string(struct v8_reader *reader, uint64_t object);
/* In UTF-16 units; 0 if it is no string. */
uint32_t v8_string_length(struct v8_reader *reader, uint64_t string);
/* Copies so many units from an index on. */
bool v8_string_copy(struct v8_reader *reader, uint64_t string, uint32_t from, uint32_t count,
                    uint16_t *units);

#define V8_MAX_TEXT 512
#define V8_TEXT_BYTES (3 * V8_MAX_TEXT + 1)

/* The last V8_MAX_TEXT units of a string, as UTF-8; empty if it is none. */
void v8_string_text(struct v8_reader *reader, uint64_t string, char text[V8_TEXT_BYTES]);
