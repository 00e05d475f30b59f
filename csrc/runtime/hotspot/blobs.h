/* The methods that a place in compiled code stands for, and the names of stubs. */
#pragma once

#include "runtime/hotspot/methods.h"

#define HS_MAX_INLINED 64

/* Fills `frames`, innermost first, and returns how many there are; 0 if the blob has gone. */
size_t hs_blobs_frames(struct hs_vm *vm, struct hs_reader *reader, const struct hs_entry *entry,
                       uint64_t address, struct weaving *weaving, struct store_frame frames[HS_MAX_INLINED]);
/* Its origin is NULL if it has gone. */
struct store_frame hs_blobs_stub(struct vm *vm, struct hs_reader *reader, const struct hs_entry *entry,
                                 uint64_t address, struct weaving *weaving);
void hs_blobs_clear(struct hs_vm *vm);
