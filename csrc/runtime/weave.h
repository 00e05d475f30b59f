/* Puts the frames of any number of VMs among a sample's native ones. */
#pragma once

#include "runtime/functions.h"
#include "runtime/runtime.h"

#define MAX_VM_FRAMES 2048
#define MAX_WOVEN_FRAMES (MAX_USER_FRAMES + MAX_VM_FRAMES)

enum runtime_mode { RUNTIME_OFF, RUNTIME_MIXED, RUNTIME_FULL, RUNTIME_ONLY };

/* The detail of a native frame that is a VM's own work, and is kept for RUNTIME_FULL. */
#define FRAME_VM_WORK 2

/* What a VM says of a sample besides its frames. Each is 0 if there is nothing to say. */
struct vm_labels {
    enum vm_state {
        STATE_NONE,
        STATE_INTERPRETED,
        STATE_COMPILED,
        STATE_C,
        STATE_COLLECTOR,
        STATE_COMPILER,
        STATE_LOCKED_OUT /* of the lock that lets one thread at a time run the VM */
    } state;
    uint32_t instance;
    struct store_frame unit; /* from weave_function: its name is the value */
};

/* The detail of a function's frame. */
struct function_detail {
    uint32_t start_line;
    uint32_t fingerprint : 30; /* tells it from others that start on that line; 0 if its name does */
    uint32_t name_rank : 2;    /* where a function goes by several names, the highest is the best */
};

static inline struct function_detail function_detail_of(struct store_frame frame)
{
    struct function_detail detail;
    memcpy(&detail, &frame.detail, sizeof detail);
    return detail;
}

/* Leaf first: where each frame was in the process, and what it stands for. */
struct native_stack {
    const __u64 *addresses;
    const struct store_frame *frames;
    size_t count;
    bool is_complete;
    const __u64 *stack_pointers; /* those of the frames from `first_pointer` on; may be NULL */
    size_t first_pointer;
};

struct weaving {
    /* For a runtime's `name` to read. */
    struct native_stack native;
    const char *absence; /* the reason to give where the section lacks frames; NULL if it is the runtime's */
    bool is_late;        /* the section was read after the sample */
    /* For it to set. */
    bool has_frames; /* of the program's own, as against notes of why there are none */
    bool can_change; /* the same section may get better names later */
    struct vm_labels labels;

    const char *frame_kind;
    struct functions *functions;
    size_t innermost; /* the native frame of the innermost that the latest VM has added */
    size_t count;
    struct placed_frame {
        struct store_frame frame;
        size_t under;
    } frames[MAX_VM_FRAMES];        /* root first */
    uint8_t fates[MAX_USER_FRAMES]; /* of the native frames: see weave.c */
};

/* A frame for a function; its origin is NULL if memory has run out. `file` is "" and lines 0 where not known.
 */
struct store_frame weave_function(struct weaving *weaving, const char *name, const char *file, uint32_t line,
                                  uint32_t start_line);
/* The same for a language whose functions have no names of their own. */
struct store_frame weave_nameless(struct weaving *weaving, const char *name, const char *file, uint32_t line,
                                  struct function_detail detail);
/* A frame that says why the true ones are missing. */
struct store_frame weave_note(struct weaving *weaving, const char *reason);
/* The same for a function whose name could not be read. `error` is that of the latest read that failed. */
struct store_frame weave_unread(struct weaving *weaving, int error);
/* Adds a frame, callers first, under the native one of that index; `native.count` is above the root. */
void weave_add(struct weaving *weaving, size_t under, struct store_frame frame);
/* Says that a native frame is the VM's own work, which its frames stand for. */
void weave_hide(struct weaving *weaving, size_t index);
/* Says that it is generated code, of which nothing is to be said but the frames under it. */
void weave_replace(struct weaving *weaving, size_t index);
/* Whether a native frame lies in a VM's file. */
bool weave_is_in(const struct weaving *weaving, size_t index, const struct vm *vm);

void weave_begin(struct weaving *weaving, struct functions *functions, struct native_stack native);
/* Fills `woven`, root first, and returns how many frames it has. */
size_t weave_finish(const struct weaving *weaving, enum runtime_mode mode,
                    struct store_frame woven[MAX_WOVEN_FRAMES]);
