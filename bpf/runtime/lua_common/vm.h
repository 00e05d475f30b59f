/* Lua virtual machines in a target: where their fields are, and what a walk of their frames records. */
#pragma once

#include "bpf/runtime/lua_common/bounds.h"
#include "bpf/runtime/lua_common/generated/luajit.h"
#include "bpf/runtime/lua_common/generated/puc.h"
#if defined(__x86_64__)
#include "bpf/runtime/lua_common/generated/luajit_x86_64.h"
#else
#include "bpf/runtime/lua_common/generated/luajit_arm64.h"
#endif
#include "wire.h"

enum vm_version { VM_NONE, VM_LUA51, VM_LUA52, VM_LUA53, VM_LUA54, VM_LUA55, VM_LUAJIT };

#define VM_STRING_TAG PUC_STRING
#define JIT_POINTER_MASK ((1ULL << JIT_POINTER_BITS) - 1) /* of a value */

_Static_assert(PUC_STRING == JIT_STRING, "one reader serves both");

/* An array that a prototype points to: the offsets of its address and of its length, and an item's size. */
struct vm_array {
    __u8 items, count, stride;
};

/* Offsets into a version's objects. Each fits a byte, which spares the verifier any check of bounds. */
struct vm_layout {
    __u64 high_bits; /* of a word, that a reference lacks: LuaJIT's may have 32 */
    __u8 version, release;
    __u8 tag;              /* of any collected object */
    __u8 tells_coroutines; /* entries have their addresses, which would set many samples apart */
    struct {
        __u8 tag, status, global, stack;
        __u8 call, first_call; /* LuaJIT: the running frame's base, and the end of the stack */
        __u8 anchor;           /* points into the C stack: at the latest setjmp, or LuaJIT's C frame */
        __u8 pc;               /* 0 unless the running function's is kept here */
        __u8 base;             /* likewise */
        __u8 allows_hook;      /* 0 where a call's flags say that a hook is running */
        __u8 size;             /* of the part that has these */
        __u16 main_within;     /* the size of the global state, if the main coroutine ends it */
    } state;
    struct {
        __u8 function, pc, base;
        __u8 previous; /* 0 where calls are an array, with items of `size` */
        __u8 size;
        __u8 flags;
        __u8 is_recursive; /* each call has a native frame of the interpreter to itself */
        __u32 is_c, is_fresh, is_tail, is_hooked, is_finalizing; /* bits of the flags */
    } call;
    struct {
        __u8 kind, is_c; /* a byte, and its bits that mark a C function */
        __u8 prototype, c_function;
    } closure;
    struct {
        __u8 short_length, length, hash;
        __u8 text;          /* which ends its header */
        __u8 is_long_apart; /* a long one has a pointer there */
    } string;
    struct {
        __u8 tag, size, source, first_line, parameters, number_count;
        struct vm_array code, constants, locals, upvalues, lines, line_marks;
        __u16 fixed_words; /* a bit for each word that never changes */
    } prototype;
    struct {
        __u16 running, activity, trace_base,
            traces;      /* from the global state; the last two are 0 with no compiler */
        __s8 in_c;       /* the activity; the collector's and the compiler's follow */
        __u8 frame_size; /* in the Lua stack */
        __u8 previous, saved_pc, saved_state, results; /* in a C frame */
        __u8 function_pc; /* of a C function: what the interpreter runs to call it */
    } jit;
};

_Static_assert(sizeof(struct vm_layout) <= sizeof(struct vm_settings), "it is the settings of a walker");

/* One copy of the VM. */
struct vm_info {
    __u64 interpreter, interpreter_size;
    struct vm_layout layout;
};

enum vm_entry_kind {
    VM_HEADER,    /* first of all; its body is where the search for states gave up, or 0 */
    VM_COROUTINE, /* the frames of one coroutine follow, leaf first; in LuaJIT, those of one C frame */
    VM_LUA,
    VM_C,
    VM_BROKEN,    /* the rest of the coroutine made no sense */
    VM_FULL,      /* there was no room for the rest */
    VM_MOVED,     /* the rest had changed by the time it was read */
    VM_NOTE,      /* user space has more to say of compiled code */
    VM_UNSTARTED, /* the next is the function of a coroutine that has yet to be resumed */
};

enum vm_entry_flag {
    VM_FRESH = 1 << 0,       /* called from C, so with a native frame of the interpreter to itself */
    VM_TAIL = 1 << 1,        /* its caller has gone */
    VM_HOOKED = 1 << 2,      /* it is running a hook */
    VM_FINALIZING = 1 << 3,  /* it is running a finalizer */
    VM_MAIN = 1 << 4,        /* of a coroutine */
    VM_FORBIDDEN = 1 << 5,   /* of the header: the process may not be read */
    VM_CROWDED = 1 << 6,     /* of the header: there was no room to search for more states */
    VM_IN_TRACE = 1 << 7,    /* of the header: the first coroutine is running compiled code */
    VM_IN_CALLBACK = 1 << 8, /* of the header: the FFI is converting a callback's values */
    VM_READ_LATE = 1 << 9,   /* of the header: the thread had run on, so the callers may be later ones */
    VM_UNSTEADY =
        1 << 10, /* of the header: it may have run during the walk, so callers may be of other calls */
};

/* What LuaJIT says that it is doing: the header's pc. Its value is then the trace's number, or 0. */
enum vm_activity { VM_UNTOLD, VM_INTERPRETING, VM_COMPILED, VM_IN_C, VM_COLLECTING, VM_COMPILING };

#define VM_NO_PC 0xffffffffU

/* Tells a prototype from others that have had its address. */
struct vm_identity {
    __u32 shape; /* a hash of its fields and its chunk's name */
    __u32 names; /* a hash of its first names; 0 if not taken */
};

struct vm_entry {
    __u64 value; /* the function as Lua holds it; of a coroutine, the VM's global state */
    __u64 body;  /* its prototype or C function; of a coroutine, its place in the C stack */
    union {
        struct vm_identity identity;
        __u64 state; /* of a coroutine, if the layout says so */
    };
    __u32 pc; /* the number of the current instruction */
    __u16 kind, flags;
};

#define VM_MAX_ENTRIES (MAX_SECTION_WORDS * 8 / sizeof(struct vm_entry))
#define VM_MAX_WINDOWS 64
#define VM_MAX_STATES 32
#define VM_CHUNK 256ULL
#define VM_TRIED 64
#define VM_KNOWN 1024
#define VM_FINDINGS 64
#define VM_RECALLED_STATES 5
#define VM_SLOT_BYTES 512

/* All of a walk's state. */
struct vm_walk {
    struct vm_info info;
    __u64 regs[UW_REGISTERS];
    __u64 stack_size; /* from the stack pointer up */
    /* The parts of the C stack to search for states. A blind one is not known to be an interpreter's frame.
     */
    struct vm_window {
        __u64 at, end;
    } windows[VM_MAX_WINDOWS];
    __u32 window_count, next_window, blind_window, state_count;
    struct vm_window window;
    __u64 promising; /* a blind search tries the words below this */
    __u64 shortcut;  /* where a blind search that has found nothing asks the VM */
    __u64 enough;    /* no state is to be found above this */
    __u64 chunk_address, chunk[VM_CHUNK / 8];
    __u64 tried[VM_TRIED], states[VM_MAX_STATES];
    /* The coroutine being walked; `state` is 0 between two. */
    __u64 state, global, call, first_call, pc, base, top_slot, c_frame, stack_end;
    __u32 is_top, is_second, is_hooked, opens_c_frame, needs_base, skips_top, is_empty;
    __u64 stack, slots_address, slots_size; /* its Lua stack, and the part of that which is in `slots` */
    __u64 places;                           /* a hash of where the coroutines so far lie in the C stack */
    struct vm_frame {
        __u64 continuation, pc, function, link;
    } frame; /* LuaJIT's latest */
    /* The latest prototype. */
    __u64 prototype, code, code_size, source, source_hash, hash;
    struct vm_identity identity;
    __u32 is_file;     /* its chunk is */
    __u32 has_gap;     /* something that was to be hashed could not be read */
    __u32 is_thorough; /* always hash the names */
    __u32 names_left;  /* how many more prototypes have their names hashed */
    __u32 has_news;    /* a function was met for the first time */
    __u32 count;
    __u8 object[256 + 8], fields[256 + 8];
    __u64 text[16], items[8], slots[VM_SLOT_BYTES / 8 + 1];
    /* In the kernel: a hash of the thread and where its interpreter's frames are, or 0; and what searches
     * found there. */
    __u64 shape;
    __u32 recalled;
    struct vm_finding {
        __u64 shape, places, states[VM_RECALLED_STATES];
        __u32 count, streak;
    } findings[VM_FINDINGS], finding;
    /* The functions met before, by a hash. */
    struct vm_known {
        __u32 key;
        __u16 names, streak; /* how many times in a row its names have had that hash */
    } known[VM_KNOWN];
    struct vm_entry entry, entries[VM_MAX_ENTRIES];
};

#define VM_INLINE static inline __attribute__((always_inline))

typedef __u64 __attribute__((may_alias, aligned(1))) vm_any_word;
typedef __u32 __attribute__((may_alias, aligned(1))) vm_any_int;

VM_INLINE __u64 vm_word(const __u8 *bytes, __u8 offset)
{
    return *(const vm_any_word *)(bytes + offset);
}

VM_INLINE __u32 vm_int(const __u8 *bytes, __u8 offset)
{
    return *(const vm_any_int *)(bytes + offset);
}

VM_INLINE __u64 vm_reference(const struct vm_layout *layout, const __u8 *bytes, __u8 offset)
{
    return vm_word(bytes, offset) & ~layout->high_bits;
}

/* Whether the interpreter keeps its pc in the call's record, and not in a register. */
VM_INLINE int vm_saves_pc(const struct vm_layout *layout)
{
    return layout->version == VM_LUA52 || layout->version == VM_LUA53;
}

VM_INLINE __u32 vm_string_length(const struct vm_layout *layout, const __u8 *header)
{
    return layout->string.short_length && header[layout->tag] == VM_STRING_TAG
               ? header[layout->string.short_length]
               : vm_int(header, layout->string.length);
}
