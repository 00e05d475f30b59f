/*
 * Tells code objects apart, and describes new ones. The file that includes this defines PY_FUNCTION,
 * `py_copy(into, size, from)`, and `py_read(walk, into, size, address)`, which is 0 on success.
 */
#pragma once

#include "bpf/runtime/python/vm.h"

#define PY_INLINE static inline __attribute__((always_inline))
#define PY_OPAQUE(value) __asm__ volatile("" : "+r"(value))
#define PY_STRING_READ (PY_OBJECT_SIZE / 2) /* most names come with their header */
#define PY_NEAR (256 << 20)                 /* the loop, and so in its file */

PY_INLINE __u64 py_word(const __u8 *object, __u64 offset)
{
    return *(const __u64 *)&object[offset & (PY_OBJECT_SIZE - 8)];
}

PY_INLINE __u32 py_int(const __u8 *object, __u64 offset)
{
    return *(const __u32 *)&object[offset & (PY_OBJECT_SIZE - 4)];
}

PY_INLINE int py_read_object(struct py_walk *walk __attribute__((unused)), __u8 *into, __u64 size,
                             __u64 address)
{
    PY_OPAQUE(size);
    return size > PY_OBJECT_SIZE || py_read(walk, into, size, address);
}

/* 0 if it cannot be read. */
PY_INLINE __u64 py_read_word(struct py_walk *walk __attribute__((unused)), __u64 address)
{
    __u64 word = 0;
    py_read(walk, &word, 8, address);
    return word;
}

PY_INLINE __u64 py_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

PY_INLINE __u64 *py_words_at(struct py_walk *walk, __u64 at)
{
    PY_OPAQUE(at);
    return &walk->words[at & (MAX_SECTION_WORDS - 1)];
}

/* Adds bytes to the description. Returns 0 if they cannot be read. */
PY_FUNCTION int py_add_text(struct py_walk *walk, __u64 address, __u64 size, __u64 width)
{
    PY_OPAQUE(size);
    if (!walk || size > PY_MAX_LINES)
        return 0;
    __u64 *text = py_words_at(walk, walk->end);
    text[0] = width << 32 | size;
    text[1 + size / 8] = 0;
    walk->end += PY_TEXT_WORDS(size);
    __u64 offset = address - walk->string.address;
    PY_OPAQUE(offset);
    if (offset >= PY_STRING_READ || size > PY_STRING_READ || offset + size > walk->string.size)
        return !size || !py_read(walk, text + 1, size, address);
    py_copy(text + 1, size, walk->object + offset);
    return 1;
}

/* Adds a string, or the end of a long one, to the description, and sets `hash` to its. */
PY_FUNCTION int py_add_string(struct py_walk *walk, __u64 string)
{
    if (!walk)
        return 0;
    const __typeof__(walk->settings.layout.string) *at = &walk->settings.layout.string;
    __u64 room = BLOCK_BYTES - string % BLOCK_BYTES; /* the next page may not be mapped */
    walk->string.address = string;
    walk->string.size = room < PY_STRING_READ ? at->ascii : PY_STRING_READ;
    if (py_read_object(walk, walk->object, walk->string.size, string))
        return 0;
    __u64 state = py_int(walk->object, at->state) >> (at->state_shift & 31), width = state & PY_WIDTH_BITS;
    __u64 size = py_word(walk->object, at->length) * width, data = string + at->ascii;
    if (!(state & PY_IS_COMPACT))
        data = py_read_word(walk, string + at->compact);
    else if (!(state & PY_IS_ASCII))
        data = string + at->compact;
    if (size > PY_MAX_TEXT) {
        data += size - PY_MAX_TEXT;
        size = PY_MAX_TEXT;
    }
    const __u64 *text = py_words_at(walk, walk->end);
    if (!width || !py_add_text(walk, data, size, width))
        return 0;
    __u64 hash = 0, words = PY_TEXT_WORDS(size);
    PY_OPAQUE(words);
    for (__u64 i = 0; i < PY_TEXT_WORDS(PY_MAX_TEXT) && i < words; i++)
        hash = py_mix(hash, text[i]);
    walk->hash = hash;
    return 1;
}

/*
 * Hashes the names of the code in `fields`. If it `describes`, that begins a description where the next entry
 * ends.
 */
PY_FUNCTION int py_add_names(struct py_walk *walk, int describes)
{
    if (!walk)
        return 0;
    const struct py_layout *layout = &walk->settings.layout;
    __u64 file = py_word(walk->fields, layout->code.file);
    walk->end = walk->count + PY_ENTRY_WORDS + sizeof(struct py_description) / 8;
    if (!py_add_string(walk, py_word(walk->fields, layout->code.name)))
        return 0;
    __u64 name = walk->hash;
    if (describes || file != walk->file) {
        if (!py_add_string(walk, file))
            return 0;
        walk->file = file;
        walk->file_hash = walk->hash;
    }
    walk->hash = py_mix(name + 1, walk->file_hash);
    walk->string.size = 0;
    return 1;
}

/* Ends it. Returns 0 if there is no room. */
PY_FUNCTION int py_describe(struct py_walk *walk)
{
    if (!walk)
        return 0;
    const struct py_layout *layout = &walk->settings.layout;
    __u64 lines = py_word(walk->fields, layout->code.lines),
          size = py_read_word(walk, lines + layout->length);
    __u32 first = walk->count + PY_ENTRY_WORDS, end = walk->end;
    if (walk->described_words + end + 1 - first > PY_ROOM_TO_DESCRIBE)
        return 0;
    __u64 *description = py_words_at(walk, first);
    description[0] = lines + layout->bytes;
    description[1] = py_int(walk->fields, layout->code.first_line) |
                     (layout->code.bytecode ? py_word(walk->fields, layout->length) << 32 : 0);
    if (!size || walk->described_words + end + PY_TEXT_WORDS(size) - first > PY_ROOM_TO_DESCRIBE ||
        !py_add_text(walk, lines + layout->bytes, size, 1)) {
        *py_words_at(walk, end) = (__u32)size;
        walk->end = end + 1;
        walk->has_news = 1;
    }
    walk->described_words += walk->end - first;
    return 1;
}

/* Reads a code object's fields, and returns a hash of those that never change; 0 if it cannot be read. */
PY_INLINE __u64 py_read_shape(struct py_walk *walk, __u64 code)
{
    const __typeof__(walk->settings.layout.code) *at = &walk->settings.layout.code;
    if (py_read_object(walk, walk->fields, at->size, code))
        return 0;
    __u64 hash = 0, first = at->first_line & ~7ULL, span = at->lines - first;
    PY_OPAQUE(span);
    for (__u64 i = 0; i < 8ULL * PY_SHAPE_WORDS && i <= span; i += 8)
        hash = py_mix(hash, py_word(walk->fields, first + i));
    return hash | 1;
}

/* The kernel cannot read a page of the file that the process has not touched, as a forked child may never. */
PY_INLINE int py_is_code(struct py_walk *walk)
{
    __u64 length = walk->settings.layout.length, type = py_word(walk->fields, length - 8);
    __u64 address = py_read_word(walk, type + length + 8), name = py_read_word(walk, address);
    return name ? (name & 0xffffffffff) == 0x65646f63 /* "code" */
                : (address ? address : type) - walk->base + PY_NEAR < 2ULL * PY_NEAR;
}

/*
 * Sets `identity`, and `end` past the description if it has made one for the next entry. Returns 0 if that is
 * no code object.
 */
PY_FUNCTION int py_identify(struct py_walk *walk, __u64 code)
{
    if (!walk)
        return 0;
    __u64 shape = py_read_shape(walk, code), key = py_mix(shape + walk->number, code), slot = key >> 8;
    PY_OPAQUE(slot);
    struct py_known_code *known = &walk->codes[slot & (PY_KNOWN_CODES - 1)];
    if (!shape) { /* a caller's page may be swapped out, or on ARMv8.0 not yet touched since a fork */
        walk->identity = 0;
        return walk->frame_count && !walk->is_guess;
    }
    if (known->key != key) {
        if (!py_is_code(walk))
            return 0;
        *known = (struct py_known_code){key, 0, 0};
    }
    /* A dropped function's successor gets the addresses of all its parts, so only their text tells the two
     * apart. */
    if (known->is_described && !walk->settings.layout.has_versions)
        known->is_described = py_add_names(walk, 0) && known->names == (__u32)walk->hash;
    if (!known->is_described) {
        if (!py_add_names(walk, 1)) { /* those of built-in modules are in the file too */
            walk->identity = (__u32)(shape >> 32);
            walk->end = 0;
            return walk->has_news = 1;
        }
        known->names = (__u32)walk->hash;
    }
    walk->identity = (__u32)(shape >> 32) ^ known->names;
    if (known->is_described || !(known->is_described = (__u32)py_describe(walk)))
        walk->end = 0;
    walk->has_news |= known->is_described ^ 1;
    return 1;
}
