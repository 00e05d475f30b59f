/* Unpacks a zstd stream. Few files have one, so the library is loaded for them alone. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

/* Returns the unpacked size, or -1 if that is more than `room`. With no `out` it only measures. The stream
 * need not have its end. */
ssize_t zstd_unpack(const void *in, size_t size, void *out, size_t room, struct error *error);
