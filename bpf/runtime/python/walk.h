/*
 * Finds a thread's states among those of all interpreters, and lists their frames. The file that includes
 * this defines what code.h needs, and `py_stack_pointer(native, index)`, the low half of a native frame's.
 */
#pragma once

#include "bpf/runtime/python/code.h"

#define PY_THREAD_SPAN 4096 /* the C library's own data about a thread */
#define PY_SETTLED_NS 250000000
#define PY_TRUSTED_NS 16000000
#define PY_ALWAYS_CHECKED 2 /* innermost frames */
#define PY_FRAME_WORDS 16
#define PY_PROLOGUE 256
#define PY_SHIM_HEIGHT 1024 /* in its native frame, at most */

PY_INLINE void py_emit(struct py_walk *walk, __u64 address, __u32 identity, __u32 detail)
{
    __u64 *entry = py_words_at(walk, walk->count);
    entry[0] = address;
    entry[1] = (__u64)detail << 32 | identity;
    walk->count += PY_ENTRY_WORDS;
    walk->entry_count++;
}

PY_INLINE struct py_known_thread *py_known_thread(struct py_walk *walk, __u64 *key)
{
    *key = py_mix(py_mix(walk->number, walk->thread), walk->first_interpreter);
    __u64 slot = *key >> 8;
    PY_OPAQUE(slot);
    return &walk->threads[slot & (PY_KNOWN_THREADS - 1)];
}

PY_INLINE void py_start_over(struct py_walk *walk)
{
    walk->words[0] = 0;
    walk->count = PY_FIRST_ENTRY;
    walk->entry_count = walk->frame_count = walk->described_words = walk->is_remembered = walk->has_news = 0;
    walk->state = walk->frame = walk->anchor = walk->first_anchor = walk->code = walk->windows[0].size =
        walk->windows[1].size = walk->unfinished = 0;
    walk->file = walk->is_guess = walk->registers_left = 0;
    walk->next_interpreter = walk->first_interpreter;
}

/* A new interpreter goes to the head of the list. So while that is the same, a thread has no other state. */
PY_INLINE void py_begin(struct py_walk *walk, const __u64 *regs, const void *native)
{
    __u64 key;
    __builtin_memcpy(walk->preserved, regs + UW_FIRST_PRESERVED, sizeof walk->preserved);
    walk->entering_size = regs[UW_PC] - walk->base < PY_PROLOGUE && walk->native_count > 1
                              ? py_stack_pointer(native, 1) - (__u32)walk->sp
                              : 0;
    walk->first_interpreter = py_read_word(walk, walk->base + (__u64)walk->settings.interpreters);
    py_start_over(walk);
    const struct py_known_thread *known = py_known_thread(walk, &key);
    if (known->key == key) {
        walk->is_remembered = 1;
        walk->state = known->state;
        walk->interpreter = walk->first_interpreter;
        walk->interpreter_id = known->interpreter_id;
        walk->next_interpreter = 0;
    }
}

/* A state may be run by another thread than the one that it names, which shows if it points into a stack. */
PY_INLINE int py_is_own_state(const struct py_walk *walk)
{
    const __typeof__(walk->settings.layout.state) *at = &walk->settings.layout.state;
    if (py_word(walk->object, at->interpreter) != walk->interpreter)
        return 0;
    if (at->c_frame && walk->stack_size)
        return py_word(walk->object, at->c_frame) - walk->sp < walk->stack_size;
    return walk->thread - py_word(walk->object, at->thread) < PY_THREAD_SPAN;
}

/* Goes on to the next call of the interpreter, and looks ahead to its caller's. */
PY_FUNCTION int py_next_c_frame(struct py_walk *walk)
{
    if (!walk)
        return 0;
    const __typeof__(walk->settings.layout.c_frame) *at = &walk->settings.layout.c_frame;
    walk->c_frame = walk->outer.c_frame;
    walk->frame = walk->outer.frame;
    walk->outer.c_frame = walk->outer.previous;
    walk->outer.frame = walk->outer.previous = 0;
    if (walk->outer.c_frame &&
        !py_read_object(walk, walk->object, at->previous + 8ULL, walk->outer.c_frame)) {
        walk->outer.frame = py_word(walk->object, at->frame);
        walk->outer.previous = py_word(walk->object, at->previous);
    }
    return 0;
}

PY_INLINE void py_start_at_c_frame(struct py_walk *walk, __u64 c_frame)
{
    walk->outer = (struct py_c_frame){.previous = c_frame};
    py_next_c_frame(walk);
    py_next_c_frame(walk);
}

/*
 * In 3.11 and 3.12 a call of the interpreter announces its C frame before filling that in. The one before
 * lies likewise in the next native frame of the same size. This asks one whether it is that.
 */
PY_INLINE void py_find_earlier_call(struct py_walk *walk, const void *native)
{
    __u32 at = ++walk->native;
    if (at + 1 >= walk->native_count) {
        walk->unfinished = 0;
    } else if (py_stack_pointer(native, at + 1) - py_stack_pointer(native, at) == walk->entering_size) {
        py_start_at_c_frame(walk, walk->unfinished + (py_stack_pointer(native, at) - (__u32)walk->sp));
        walk->unfinished = 0;
    }
}

PY_FUNCTION int py_try_state(struct py_walk *walk)
{
    if (!walk)
        return 0;
    const __typeof__(walk->settings.layout.state) *at = &walk->settings.layout.state;
    __u64 state = walk->state, key;
    walk->state = 0;
    if (py_read_object(walk, walk->object, at->size, state))
        return 0;
    if (!walk->is_remembered)
        walk->state = py_word(walk->object, at->next);
    if (!py_is_own_state(walk))
        return 0;
    __u64 c_frame = py_word(walk->object, at->c_frame);
    if (at->frame)
        walk->frame = py_word(walk->object, at->frame);
    else if (c_frame - walk->sp < walk->entering_size)
        walk->unfinished = c_frame;
    else
        py_start_at_c_frame(walk, c_frame);
    if (!walk->frame && !walk->unfinished)
        return 0;
    py_emit(walk, walk->interpreter_id, 0, PY_STATE);
    walk->landmark = walk->native = walk->is_open = 0;
    if (walk->interpreter == walk->first_interpreter && !walk->next_interpreter) {
        struct py_known_thread *known = py_known_thread(walk, &key);
        *known = (struct py_known_thread){key, state, walk->interpreter_id};
        walk->state = 0;
    }
    return 0;
}

/* Returns 1 when there are no more. */
PY_FUNCTION int py_next_interpreter(struct py_walk *walk)
{
    if (!walk)
        return 1;
    const __typeof__(walk->settings.layout.interpreter) *at = &walk->settings.layout.interpreter;
    if (walk->is_remembered && !walk->frame_count)
        py_start_over(walk);
    if (!(walk->interpreter = walk->next_interpreter))
        return 1;
    walk->next_interpreter = py_read_word(walk, walk->interpreter + at->next);
    walk->interpreter_id = py_read_word(walk, walk->interpreter + at->id);
    walk->state = py_read_word(walk, walk->interpreter + at->states);
    return 0;
}

/* A generator that yields may be unlinked while it is still the current frame. Its caller is then in a
 * register. */
PY_FUNCTION int py_give_up(struct py_walk *walk)
{
    if (!walk)
        return 0;
    __u64 left = walk->registers_left;
    PY_OPAQUE(left);
    walk->frame = walk->code = walk->landmark = 0;
    if (left && left <= PY_PRESERVED)
        walk->frame = walk->preserved[left - 1] ? walk->preserved[left - 1] : 1;
    else
        py_emit(walk, 0, 0, PY_BROKEN);
    walk->registers_left -= left != 0;
    walk->is_guess = left != 0;
    return 0;
}

/* A link that is yet to be set has what an earlier frame left there, which can lead round in a circle. */
PY_INLINE int py_is_circling(struct py_walk *walk)
{
    if (walk->frame == walk->landmark)
        return 1;
    if (!(walk->entry_count & (walk->entry_count - 1)))
        walk->landmark = walk->frame;
    return 0;
}

PY_INLINE struct py_window *py_window_for(struct py_walk *walk)
{
    __u64 is_on_stack = walk->frame - walk->sp < walk->stack_size;
    PY_OPAQUE(is_on_stack);
    return &walk->windows[is_on_stack & 1];
}

/* From 3.11 on a caller's frame mostly lies just below, and the next shim above, so one read serves several.
 */
PY_FUNCTION int py_load_frame(struct py_walk *walk)
{
    if (!walk)
        return 0;
    struct py_window *window = py_window_for(walk);
    __u64 frame = walk->frame, size = walk->settings.layout.frame.size, start = frame,
          offset = frame % BLOCK_BYTES;
    if (frame - window->address < PY_WINDOW && frame - window->address + size <= window->size)
        return 1;
    if (window != walk->windows && offset + size < BLOCK_BYTES)
        size = BLOCK_BYTES - offset < PY_WINDOW ? BLOCK_BYTES - offset : PY_WINDOW;
    else if (walk->settings.layout.family != PY_ONE_FRAME_A_CALL)
        start -= offset < PY_WINDOW - 8 ? offset : PY_WINDOW - 8;
    size += frame - start;
    PY_OPAQUE(size);
    if (size > PY_WINDOW + PY_OBJECT_SIZE || py_read(walk, window->bytes, size, start))
        size = 0;
    window->address = start;
    window->size = size;
    return size != 0;
}

PY_INLINE const __u8 *py_frame_fields(struct py_walk *walk)
{
    const struct py_window *window = py_window_for(walk);
    __u64 offset = walk->frame - window->address;
    PY_OPAQUE(offset);
    return &window->bytes[offset & (PY_WINDOW - 8)];
}

/* The place of the frame's instruction in the code that `fields` has. */
PY_FUNCTION __u32 py_find_place(struct py_walk *walk)
{
    if (!walk)
        return 0;
    const struct py_layout *layout = &walk->settings.layout;
    const __u8 *frame = py_frame_fields(walk);
    __u64 place = py_int(frame, layout->frame.pc) + 1U, start = walk->code + layout->code.bytecode;
    __u64 copy = layout->frame.copy ? py_int(frame, layout->frame.copy) : 0;
    if (copy)
        start = py_read_word(walk, py_word(walk->fields, layout->code.copies) + PY_FIRST_COPY + 8 * copy);
    if (layout->code.bytecode)
        place = (py_word(frame, layout->frame.pc) - start + 2) / 2;
    else if (layout->line_format == PY_LINE_STEPS) /* which count bytes */
        place = (place + 1) / 2;
    return place < PY_NO_PLACE ? (__u32)place : PY_NO_PLACE;
}

PY_FUNCTION __u64 py_hash_frame(struct py_walk *walk)
{
    if (!walk)
        return 0;
    const __u8 *frame = py_frame_fields(walk);
    const __u64 *words = (const __u64 *)frame;
    /* Before 3.11 the instruction is in half a word, after the whole ones. */
    __u64 hash = py_mix(walk->number, py_int(frame, walk->settings.layout.frame.pc));
    __u64 count = walk->settings.layout.frame.size / 8;
    PY_OPAQUE(count);
    for (__u64 i = 0; i < PY_FRAME_WORDS && i < count; i++)
        hash = hash * 0x100000001b3ULL + words[i];
    return py_mix(hash, 0);
}

/*
 * Identifying code takes up to five reads. A caller is spared most of those once a frame just like it has run
 * the same code for long.
 */
PY_INLINE int py_add_frame(struct py_walk *walk, __u64 code)
{
    if (!code)
        return 0;
    __u64 key = py_hash_frame(walk), slot = key >> 8;
    PY_OPAQUE(slot);
    struct py_known_call *call = &walk->calls[slot & (PY_KNOWN_CALLS - 1)];
    walk->end = 0;
    if (call->key != key || call->checked - call->since < PY_SETTLED_NS ||
        walk->now - call->checked > PY_TRUSTED_NS || walk->frame_count < PY_ALWAYS_CHECKED) {
        if (code != walk->code && !py_identify(walk, code))
            return 0;
        walk->code = code;
        __u64 since = call->key == key && call->identity == walk->identity ? call->since : walk->now;
        *call = (struct py_known_call){key, since, walk->now, walk->identity, py_find_place(walk)};
    }
    py_emit(walk, code, call->identity, PY_FRAME | call->place << PY_PLACE_SHIFT);
    if (walk->end) {
        *py_words_at(walk, walk->count - 1) |= (__u64)PY_DESCRIBED << 32;
        walk->count = walk->end;
    }
    walk->frame_count++;
    walk->is_open = 1;
    return 1;
}

PY_FUNCTION int py_next_frame(struct py_walk *walk)
{
    if (!walk)
        return 0;
    const struct py_layout *layout = &walk->settings.layout;
    if (walk->frame & 7 || py_is_circling(walk) || !py_load_frame(walk))
        return py_give_up(walk);
    const __u8 *frame = py_frame_fields(walk);
    __u64 previous = py_word(frame, layout->frame.previous);
    __u8 mark = frame[layout->frame.mark & (PY_OBJECT_SIZE - 1)];
    int is_shim = layout->family == PY_SHIMS && mark >= PY_FIRST_SHIM_OWNER;
    if (walk->is_guess &&
        (is_shim ? mark != PY_FIRST_SHIM_OWNER || walk->frame - walk->sp > PY_SHIM_HEIGHT : !previous))
        return py_give_up(walk);
    if (is_shim)
        walk->anchor = previous || walk->is_open ? walk->frame : 0; /* a state may have one of its own last */
    else if (!py_add_frame(walk, py_word(frame, layout->frame.code) & ~3ULL))
        return py_give_up(walk);
    walk->is_guess = walk->registers_left = 0;
    walk->frame = previous;
    if (layout->family == PY_ENTRY_FLAGS && (mark || !previous || previous == walk->outer.frame)) {
        walk->anchor = walk->c_frame;
        walk->landmark = 0;
        py_next_c_frame(walk);
    } else if (layout->family == PY_SHIMS && !is_shim && !previous) {
        walk->registers_left = walk->entry_count == 2 ? PY_PRESERVED : 0;
        py_give_up(walk);
    }
    return 0;
}

/* Asks one native frame whether it holds the anchor. If none does, the walk has not come so far. */
PY_INLINE void py_place_anchor(struct py_walk *walk, const void *native)
{
    __u32 at = walk->native++, place = 0;
    if (at + 1 < walk->native_count) {
        __u32 sp = py_stack_pointer(native, at), size = py_stack_pointer(native, at + 1) - sp;
        if ((__u32)walk->anchor - sp >= size || size > PY_LARGEST_NATIVE_FRAME)
            return;
        place = at + 1;
    }
    py_emit(walk, place ? 0 : walk->anchor, 0, PY_ANCHOR | place << PY_PLACE_SHIFT);
    if (!walk->first_anchor)
        walk->first_anchor = walk->anchor;
    walk->anchor = walk->is_open = 0;
}

/* Returns 1 when the walk is over. */
PY_INLINE int py_step(struct py_walk *walk, const void *native)
{
    if (walk->entry_count >= PY_MAX_ENTRIES) {
        py_emit(walk, 0, 0, PY_TOO_DEEP);
        return 1;
    }
    if (walk->anchor)
        py_place_anchor(walk, native);
    else if (walk->unfinished)
        py_find_earlier_call(walk, native);
    else if (walk->frame)
        py_next_frame(walk);
    else if (walk->state)
        py_try_state(walk);
    else
        return py_next_interpreter(walk);
    return 0;
}
