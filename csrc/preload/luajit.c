#include "preload/luajit.h"

#include <sys/mman.h>

#include "preload/counting.h"
#include "preload/reading.h"

/* A heap begins its first segment, and is followed by the main coroutine and the global state. */
#define FIRST_SEGMENT (128 << 10)
#define HEAP_OFFSET 16
#define SEARCHED_WORDS 256
#define GLOBAL_STATE_START 128 /* the bytes of it that have the allocator */
#define NEARBY (1 << 20)
#define COROUTINE_MARK 0x0106 /* its type, and that of the function that it pretends to be */
#define CANDIDATES 16
#define BEING_READ 1

typedef void *allocator(void *heap, void *block, size_t old_size, size_t size);

struct segment {
    void *start;
    size_t size;
    const struct segment *next;
};

OF_THREAD void *luajit_candidate;
static OF_THREAD const void *mapper;
/* So that another thread, which has been given the state, does not unmap one while it is read. */
static _Atomic uintptr_t candidates[CANDIDATES];
/* Of the one copy of LuaJIT that is served. The offsets are from a heap. */
static _Atomic(allocator *) real;
static _Atomic size_t segments_offset, pointer_offset;

/* LuaJIT does this itself only if it finds its own function in the state. */
static void destroy(const uint8_t *heap)
{
    for (const struct segment *at = (const void *)(heap + segments_offset); at;) {
        struct segment segment = *at;
        at = segment.next;
        munmap(segment.start, segment.size);
    }
}

/* It has the name of the one that it stands for, which stacks show. */
static void *lj_alloc_f(void *heap, void *block, size_t old_size, size_t size)
{
    if (SELDOM(!size && (uintptr_t)heap + RELAXED(pointer_offset) - (uintptr_t)block < old_size)) {
        destroy(heap); /* the state itself goes last */
        return NULL;
    }
    if (own.is_inside)
        return RELAXED(real)(heap, block, old_size, size);
    if (!size) {
        giving_back(block);
        own.is_inside = true;
        RELAXED(real)(heap, block, old_size, 0);
        own.is_inside = false;
        return NULL;
    }
    uint32_t site = taking(NULL);
    struct entry entry = replacing(block);
    void *moved = RELAXED(real)(heap, block, old_size, size);
    exact_end_free(&entry, moved);
    return taken(site, moved, size, RESIZED, NULL);
}

/* Whether a coroutine lies between two places, and refers to a global state that has the second. */
static bool has_main_coroutine(uint64_t from, uint64_t pointer)
{
    for (uint64_t at = from; at < pointer; at += 4) {
        if ((uint32_t)pointer - int_at(at) <= GLOBAL_STATE_START && /* references have 64 bits, or 32 */
            ((uint16_t)int_at(at - 7) == COROUTINE_MARK || (uint16_t)int_at(at - 3) == COROUTINE_MARK))
            return true;
    }
    return false;
}

static void hook(uint64_t start)
{
    uint64_t heap = start + HEAP_OFFSET, segments = 0;
    for (uint64_t at = heap; at < start + 8ULL * SEARCHED_WORDS; at += 8) {
        uint64_t word = word_at(at), next = word_at(at + 8);
        if (word == start && next == FIRST_SEGMENT)
            segments = at;
        if (!segments || next != heap || word - (uintptr_t)mapper + NEARBY > 2ULL * NEARBY ||
            !has_main_coroutine(segments, at))
            continue;
        allocator *first = NULL;
        if (!atomic_compare_exchange_strong(&real, &first, (allocator *)word) && first != (allocator *)word)
            return;
        segments_offset = segments - heap;
        pointer_offset = at - heap;
        *(_Atomic(allocator *) *)at = lj_alloc_f;
        prof_hooked();
        return;
    }
}

void luajit_look(void)
{
    uintptr_t start = (uintptr_t)luajit_candidate;
    luajit_candidate = NULL;
    for (size_t i = 0; i < CANDIDATES; i++) {
        if (atomic_compare_exchange_strong(&candidates[i], &(uintptr_t){start}, start | BEING_READ)) {
            if (page_check(start)) /* it may have become a stack's guard */
                hook(start);
            candidates[i] = 0;
        }
    }
}

void luajit_note_mapping(void *start, size_t size, int flags, const void *caller)
{
    static _Atomic size_t turn;
    if (size != FIRST_SEGMENT || flags & (MAP_SHARED | MAP_STACK | MAP_FIXED))
        return;
    _Atomic uintptr_t *slot = &candidates[turn++ % CANDIDATES];
    if (atomic_compare_exchange_strong(slot, &(uintptr_t){*slot & ~(uintptr_t)BEING_READ},
                                       (uintptr_t)start)) {
        luajit_candidate = start;
        mapper = caller;
    }
}

void luajit_note_unmapping(const void *start, size_t size)
{
    enum { NAPS = 1000, NAP_NS = 100000 }; /* a forked child would else wait for a thread that it lacks */
    for (size_t i = 0; i < CANDIDATES; i++) {
        for (uintptr_t seen, naps = 0; (seen = candidates[i]) - (uintptr_t)start < size && naps < NAPS;
             naps++) {
            if (seen & BEING_READ)
                word_wait(&candidates[i], (uint32_t)seen, NAP_NS);
            else
                atomic_compare_exchange_strong(&candidates[i], &seen, 0);
        }
    }
}
