/* Puts the frames of any number of VMs among a sample's native ones. */
#pragma once

#include "runtime/functions.h"
#include "runtime/runtime.h"

#define MAX_VM_FRAMES 2048
#define MAX_WOVEN_FRAMES (MAX_USER_FRAMES + MAX_VM_FRAMES)

enum runtime_mode { RUNTIME_OFF, RUNTIME_MIXED, RUNTIME_FULL, RUNTIME_ONLY };

/* Leaf first: where each frame was in the process, and what it stands for. */
struct native_stack {
    const __u64 *addresses;
    const struct store_frame *frames;
    size_t count;
};

struct weaving {
    /* For a runtime's `name` to read. */
    struct native_stack native;
    const char *absence; /* the reason to give where the section lacks frames; NULL if it is the runtime's */
    bool is_late;        /* the section was read after the sample */
    /* For it to set. */
    bool has_frames;   /* of the program's own, as against notes of why there are none */
    bool can_change;   /* the same section may get better names later */
    uint32_t instance; /* for the runtime's label; 0 if there is none */

    const char *frame_kind;
    struct functions *functions;
    size_t count;
    struct placed_frame {
        struct store_frame frame;
        size_t under;
    } frames[MAX_VM_FRAMES]; /* root first */
    bool is_hidden[MAX_USER_FRAMES];
};

/* A frame for a function; its origin is NULL if memory has run out. `file` is "" and lines 0 where not known.
 */
struct store_frame weave_function(struct weaving *weaving, const char *name, const char *file, uint32_t line,
                                  uint32_t start_line);
/* A frame that says why the true ones are missing. */
struct store_frame weave_note(struct weaving *weaving, const char *reason);
/* Adds a frame, callers first, under the native one of that index; `native.count` is above the root. */
void weave_add(struct weaving *weaving, size_t under, struct store_frame frame);
/* Says that a native frame is the VM's own work, which its frames stand for. */
void weave_hide(struct weaving *weaving, size_t index);
/* Whether a native frame lies in a VM's file. */
bool weave_is_in(const struct weaving *weaving, size_t index, const struct vm *vm);

void weave_begin(struct weaving *weaving, struct functions *functions, struct native_stack native);
/* Fills `woven`, root first, and returns how many frames it has. */
size_t weave_finish(const struct weaving *weaving, enum runtime_mode mode,
                    struct store_frame woven[MAX_WOVEN_FRAMES]);
