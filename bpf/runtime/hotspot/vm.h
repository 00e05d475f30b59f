/* What the walker of HotSpot is told, and what it writes. */
#pragma once

#include "bpf/runtime/window.h"
#include "wire.h"

#define HS_MAX_HEAPS 4
#define HS_HEADER_BYTES 512 /* hold a block's header and its blob's */
#define HS_KNOWN 4096
#define HS_KNOWN_VMS 16
#define HS_MAX_STEPS 8192

/* What a virtual thread's frames are found by. The first six hold offsets in objects. */
enum hs_variable {
    HS_TAIL,
    HS_CHUNK_OWNER,
    HS_CHUNK_PARENT,
    HS_CHUNK_SP,
    HS_CHUNK_BOTTOM,
    HS_CHUNK_STACK,
    HS_ENTRY_RETURN,
    HS_YIELD_BLOB,
    HS_THAW,
    HS_IS_COMPRESSED,
    HS_HEAP_BASE,
    HS_HEAP_SHIFT,
    HS_ZGC_SHIFT, /* only this one may be missing */
    HS_VARIABLES
};

/* Offsets of fields, and sizes, as the VM gives them. */
struct hs_layout {
    /* Variables. They count from the VM's place, and so are the same in every process. */
    __s64 heaps, interpreter, call_return;
    __s32 variables[HS_VARIABLES]; /* 0 if they are missing */
    __u16 array_length, array_items;
    __u16 heap_start, heap_end, heap_map, heap_shift;
    __u16 queue_start, queue_size;
    __u16 block_size, block_is_used;
    __u16 blob_name, header_size, frame_size, frame_complete, code;
    __u16 compiled_size, compile_id, method, original_pc, deoptimizer, handle_deoptimizer, stubs;
    __u16 has_offsets; /* a blob's parts count from its start; else the first and those two are addresses */
    __u16 constant_part, constant_size, pool, name_index, bytecode_size;
    __u16 pool_size, holder, class_name;
    __u16 symbol_length, symbol_text, symbol_references;
    __u16 has_sender_in_x19; /* on arm64, where it was in x13 */
};

_Static_assert(sizeof(struct hs_layout) <= sizeof(struct vm_settings), "the kernel's table holds it");

enum hs_kind {
    HS_INTERPRETED, /* the address is a method's, and the place its bytecode's */
    HS_COMPILED,    /* the address is a blob's, and the identity its compile id; the place is an hs_moment */
    HS_STUB,        /* likewise a blob's */
    HS_PASSAGE,     /* code on the way from one frame to another */
    HS_FROZEN,      /* stands for those of a virtual thread's frames in the heap that were not read */
    HS_DOUBTFUL,    /* what is there now may not be what was sampled */
    HS_UNKNOWN_VM,
};

enum hs_moment { HS_AT_CALL, HS_INTERRUPTED, HS_AT_EDGE /* of its frame */ };

/* One for each native frame in the code cache, innermost first. */
struct hs_entry {
    __u64 address;
    __u32 identity; /* tells it from what was at that address before */
    __u16 place;
    __u16 frame; /* the native one's index, and the kind */
};

#define HS_KIND_SHIFT 12
#define HS_ENTRY_WORDS 2
#define HS_MAX_ENTRIES (MAX_SECTION_WORDS / HS_ENTRY_WORDS)

_Static_assert(MAX_USER_FRAMES <= 1 << HS_KIND_SHIFT, "an entry has room for the index");

/* Where one process has its generated code. */
struct hs_code {
    __u64 number; /* 0 until the VM has made it all */
    __u64 start, size;
    __u64 interpreter, interpreter_size;
    __u64 call_return; /* where Java returns to the stub that native code calls it through */
    struct hs_heap {
        __u64 start, size, map, shift;
    } heaps[HS_MAX_HEAPS];
};

/* A method, or the blob around an address. */
struct hs_known {
    __u64 key, seen;
    __u64 since;       /* when it was first read */
    __u64 address;     /* of the blob, or of the method's bytecode */
    __u32 identity;    /* 0 for a stub */
    __u32 size;        /* of the blob's frame, or of the bytecode */
    __s32 original_pc; /* where the frame keeps it, if the address is that of deoptimizing; else -1 */
    __u32 part;
};

enum hs_part { HS_IN_BODY, HS_IN_PROLOGUE, HS_IN_STUBS, HS_IN_UPCALL };

struct hs_frame {
    __u64 pc, sp, fp;
};

/* Those of an interrupted frame, by what the interpreter may have in them. */
struct hs_registers {
    __u64 link, callee, bytecode;
    __u64 sp_in, sp_out; /* the caller's stack pointer, as a method is entered and left */
};

/* A walk among a virtual thread's frames in the heap. */
struct hs_frozen {
    __u64 continuation, chunk; /* the latter is 0 while the walk is on the stack */
    __u64 sp, own_sp, end;     /* an interpreted callee moves the first below the second */
    __u64 tops[2], running;    /* the method or blob that was interrupted */
    __u64 may_be_twice;
    __u64 entry; /* where the outermost returns to */
};

/* All of a walk's state lives here, so the verifier has few paths to tell apart. */
struct hs_walk {
    /* Set before it begins. */
    struct hs_layout layout;
    __u64 base, number;
    __u64 now, read_at; /* the sample's time, and this walk's */
    __u32 depth;        /* the index of the native frame at hand */
    __u32 count;        /* of entries */
    __u64 is_still;     /* the thread has not run since the sample */

    struct hs_code code;
    struct hs_frame frame, caller;
    struct hs_frozen frozen;
    __u64 address; /* that stands for the frame that a step has left */
    struct hs_registers registers;
    __u64 ways; /* that are yet to be tried, a byte each */
    __u32 size, scanned;
    __u8 is_interrupted, is_sure, is_calling, was_java, is_thawing, has_news;
    struct hs_known found; /* by the latest search */
    struct hs_entry entry;
    __u64 entry_since;
    __u64 slots[11];
    struct stack_window window; /* the kernel's */
    __u8 header[HS_HEADER_BYTES + 8] __attribute__((aligned(8)));
    struct hs_entry entries[HS_MAX_ENTRIES];
    __u64 last_news;
    struct hs_code codes[HS_KNOWN_VMS];
    struct hs_known known[HS_KNOWN];
};
