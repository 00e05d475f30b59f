/*
 * Finds the unwind entry (FDE) of an address, in .eh_frame and then in .debug_frame. Only the index is kept
 * in memory; entries are read from the file as they are needed. Safe from any thread.
 */
#pragma once

#include "base/cursor.h"
#include "object/elf/object.h"

struct fde {
    uint64_t start, end;
    uint64_t code_align;
    int64_t data_align;
    uint64_t return_register;
    bool signal_frame;
    struct cursor initial, program; /* the instructions of its CIE, and its own */
    void *memory[2];
};

/* The bytes last read around an FDE and around a CIE of one object. It starts with both sizes zero. */
struct fde_windows {
    struct fde_window {
        uint64_t address;
        size_t size;
        uint8_t bytes[2048];
    } own, common;
};

/*
 * True if an entry covers the address; release it with fde_free. Otherwise `start` and `end` bound the gap
 * between the entries around it.
 */
bool fde_find(struct object *object, uint64_t address, struct fde *fde);
/* The same, with far fewer reads for a caller that asks about many addresses. */
bool fde_find_through(struct fde_windows *windows, struct object *object, uint64_t address, struct fde *fde);
void fde_free(struct fde *fde);
