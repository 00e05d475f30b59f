/*
 * The library that `prof alloc` preloads. It passes each call on to the real allocator, and either picks some
 * blocks by their bytes or tells prof of them all.
 *
 * It opens nothing, takes no lock, catches no signal and keeps errno. It links nothing but the C library, and
 * only weakly what another one lacks, since a child of the target inherits it whatever that was built for.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "preload/counting.h"
#include "preload/luajit.h"

#define FUNCTIONS(X)                                                                                         \
    X(free)                                                                                                  \
    X(malloc)                                                                                                \
    X(calloc)                                                                                                \
    X(realloc) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc) X(posix_memalign) X(mmap) X(munmap) X(mremap)
#define DECLARE(name) static _Atomic(__typeof__(&(name))) next_##name;
#define FIND(name) next_##name = (__typeof__(&(name)))dlsym(RTLD_NEXT, #name);

/* The definitions that the program would have had. */
FUNCTIONS(DECLARE)

/* All at once, before there is a block: dlsym frees the text of an earlier failure, and so forgets that. */
NOT_INLINED static void find_next(void)
{
    FUNCTIONS(FIND);
}

/* A library's constructor may call one before ours has run. */
#define NEXT(name) (SELDOM(!next_##name) ? find_next() : (void)0, next_##name)

INLINED uint32_t entering(const void *caller)
{
    if (SELDOM(luajit_candidate))
        luajit_look();
    return taking(caller);
}

/* An allocator that calls its own public functions gets here again, and that is still one block. */
#define PASS_ON(name, caller, size, ...)                                                                     \
    if (own.is_inside)                                                                                       \
        return NEXT(name)(__VA_ARGS__);                                                                      \
    uint32_t site = entering(caller);                                                                        \
    return taken(site, NEXT(name)(__VA_ARGS__), size, NEW, NULL)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED void *malloc(size_t size)
{
    PASS_ON(malloc, __builtin_return_address(0), size, size);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    PASS_ON(calloc, NULL, count * size, count, size);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    PASS_ON(aligned_alloc, NULL, size, alignment, size);
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    PASS_ON(memalign, NULL, size, alignment, size);
}

EXPORTED void *valloc(size_t size)
{
    PASS_ON(valloc, NULL, size, size);
}

EXPORTED void *pvalloc(size_t size)
{
    PASS_ON(pvalloc, NULL, size, size);
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    if (own.is_inside)
        return NEXT(posix_memalign)(block, alignment, size);
    uint32_t site = entering(NULL);
    int result = NEXT(posix_memalign)(block, alignment, size);
    taken(site, result ? NULL : *block, size, NEW, NULL);
    return result;
}

/* What is volatile stays out of the registers, where a Lua may have left its place. */
EXPORTED void *realloc(void *volatile block, volatile size_t size)
{
    if (own.is_inside)
        return NEXT(realloc)(block, size);
    if (block && !size) {
        giving_back(block);
        own.is_inside = true;
        void *nothing = NEXT(realloc)(block, 0);
        own.is_inside = false;
        return nothing;
    }
    uint32_t site = entering(NULL);
    struct entry entry = replacing(block);
    void *moved = NEXT(realloc)(block, size);
    exact_end_free(&entry, moved);
    return taken(site, moved, size, RESIZED, NULL);
}

EXPORTED void free(void *block)
{
    giving_back(block);
    NEXT(free)(block);
}

EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (own.is_inside || !(flags & MAP_ANONYMOUS) || !(protection & PROT_WRITE))
        return NEXT(mmap)(address, size, protection, flags, fd, offset);
    uint32_t site = entering(NULL);
    void *block = NEXT(mmap)(address, size, protection, flags, fd, offset);
    taken(site, block == MAP_FAILED ? NULL : block, size, MAPPED, NULL);
    if (block != MAP_FAILED)
        luajit_note_mapping(block, size, flags, __builtin_return_address(0));
    return block;
}

EXPORTED __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

EXPORTED int munmap(void *address, size_t size)
{
    luajit_note_unmapping(address, size);
    if (!own.is_inside) {
        own.is_inside = true;
        if (picks_every)
            picks_give_back(address);
        else
            exact_unmap(address, size);
        own.is_inside = false;
    }
    return NEXT(munmap)(address, size);
}

/* Of the samples, only a mapping that was picked is known to be one that counts. */
EXPORTED void *mremap(void *address, size_t old_size, size_t size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *place = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    va_end(rest);
    if (own.is_inside || (picks_every && !picks_give_back(address)))
        return NEXT(mremap)(address, old_size, size, flags, place);
    uint32_t site = entering(NULL);
    void *block = NEXT(mremap)(address, old_size, size, flags, place);
    if (block != MAP_FAILED)
        return taken(site, block, size, MAPPED, address);
    taken(0, address, old_size, MAPPED, NULL);
    return block;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* Or all the children of one parent would pick the same block, or none. */
static void begin_anew(void)
{
    points = (struct points){0};
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
/* AddressSanitizer would end a program in which its own library is not the first. */
EXPORTED const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}

__attribute__((weak)) int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void),
                                            void *owner);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

__attribute__((constructor)) static void set_up(void)
{
    size_t bytes = 0;
    for (const char *digit = getenv("PROF_ALLOC_EVERY"); digit && *digit >= '0' && *digit <= '9'; digit++)
        bytes = 10 * bytes + (size_t)(*digit - '0');
    (void)NEXT(mremap);
    if (__register_atfork)
        __register_atfork(NULL, NULL, begin_anew, NULL);
    picks_every = bytes;
    prof_loaded();
}
