/*
 * A library for `prof alloc --every` to preload. It passes each call on to the real allocator, and picks
 * blocks by their bytes. For those alone it calls a function that does nothing, and that has prof's probe.
 *
 * It opens nothing, takes no lock and keeps errno. It links nothing but the C library, and only weakly what
 * another one lacks, since a child of the target inherits it whatever that was built for.
 */
#include <dlfcn.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))
#define PROBED __attribute__((visibility("default"), noinline))
#define INLINED static inline __attribute__((always_inline))
#define BUCKET_BITS 15
#define BUCKET_SIZE 8
#define OVERFLOWED 0x80

enum origin { NEW, RESIZED, MAPPED };

PROBED void prof_allocated(const void *block, size_t size, size_t weight, enum origin origin);
PROBED void prof_freed(const void *block, size_t run);
PROBED void prof_loaded(void);

/* The kernel runs a leading no-op itself, which spares a second trap. */
void prof_allocated(const void *block, size_t size, size_t weight, enum origin origin)
{
    __asm__ volatile("nop" : : "r"(block), "r"(size), "r"(weight), "r"(origin));
}

/* `run` is how many blocks the thread has freed since it last took one. */
void prof_freed(const void *block, size_t run)
{
    __asm__ volatile("nop\nnop" : : "r"(block), "r"(run));
}

/* A program that starts without having called this has lost the library. */
void prof_loaded(void)
{
    __asm__ volatile("nop\nnop\nnop");
}

static size_t every; /* 0 until the library is set up */

static _Thread_local struct {
    int64_t ahead;  /* the bytes to the next point */
    uint64_t rest;  /* from that to the end of its stretch */
    uint64_t noise; /* 0 before the first point is drawn */
    size_t frees;
    bool is_inside; /* the allocator is running, and what it maps is its own */
} own __attribute__((tls_model("initial-exec")));

/*
 * The blocks that were picked and are not yet freed. A bucket's count is what a free usually stops at. Their
 * addresses are inverted, or a leak checker would take them to be held.
 */
static _Atomic uint8_t counts[1 << BUCKET_BITS];
static _Atomic uintptr_t picked[1 << BUCKET_BITS][BUCKET_SIZE];

INLINED size_t bucket_of(const void *block)
{
    return (uintptr_t)block * 0x9e3779b97f4a7c15ULL >> (64 - BUCKET_BITS);
}

static void remember(const void *block)
{
    size_t bucket = bucket_of(block);
    for (size_t i = 0; i < BUCKET_SIZE; i++) {
        if (atomic_compare_exchange_strong(&picked[bucket][i], &(uintptr_t){0}, ~(uintptr_t)block)) {
            counts[bucket]++;
            return;
        }
    }
    counts[bucket] |= OVERFLOWED;
}

static bool forget(const void *block)
{
    size_t bucket = bucket_of(block);
    for (size_t i = 0; block && i < BUCKET_SIZE; i++) {
        if (atomic_compare_exchange_strong(&picked[bucket][i], &(uintptr_t){~(uintptr_t)block}, 0)) {
            counts[bucket]--;
            return true;
        }
    }
    return counts[bucket] & OVERFLOWED;
}

/* A thread's bytes fall into stretches of equal length, and each has one point at a random place. */
static void draw_point(void)
{
    struct timespec now;
    if (!own.noise && clock_gettime(CLOCK_MONOTONIC, &now) == 0)
        own.noise = (uintptr_t)&own ^ (uint64_t)now.tv_nsec << 20 ^ (uint64_t)now.tv_sec;
    uint64_t mixed = own.noise += 0x9e3779b97f4a7c15ULL;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93ULL;
    uint64_t place = (mixed ^ mixed >> 32) % every;
    own.ahead += (int64_t)(own.rest + place);
    own.rest = every - place;
}

/* A block stands for a stretch for each point in it. One of that size or more stands for itself. */
__attribute__((noinline)) static void pick(const void *block, size_t size, enum origin origin)
{
    bool is_small = block && size < every;
    size_t weight = block && every && !is_small ? size : 0;
    own.ahead += is_small ? 0 : (int64_t)size;
    if (is_small && !own.noise)
        draw_point();
    for (; is_small && own.ahead < 0; weight += every)
        draw_point();
    if (weight) {
        remember(block);
        prof_allocated(block, size, weight, origin);
    }
    __asm__ volatile(""); /* no tail call, so that the probe's caller is always here */
}

INLINED void *taken(void *block, size_t size, enum origin origin)
{
    own.is_inside = false;
    own.frees = 0;
    own.ahead = (int64_t)((uint64_t)own.ahead - size);
    if (__builtin_expect(own.ahead < 0 || size >= every, 0))
        pick(block, size, origin);
    return block;
}

/* Before the block is freed, since another thread may get its address at once. */
INLINED bool giving_back(const void *block)
{
    uint8_t count = atomic_load_explicit(&counts[bucket_of(block)], memory_order_relaxed);
    if (__builtin_expect(!count, 1) || !forget(block))
        return false;
    prof_freed(block, own.frees);
    return true;
}

#define FUNCTIONS(X)                                                                                         \
    X(free)                                                                                                  \
    X(malloc)                                                                                                \
    X(calloc) X(realloc) X(aligned_alloc) X(memalign) X(valloc) X(posix_memalign) X(mmap) X(munmap) X(mremap)
#define DECLARE(name) static _Atomic(__typeof__(&(name))) next_##name;
#define FIND(name) next_##name = (__typeof__(&(name)))dlsym(RTLD_NEXT, #name);

/* The definitions that the program would have had. */
FUNCTIONS(DECLARE)

/* All at once, before there is a block: dlsym frees the text of an earlier failure, and so forgets that. */
__attribute__((noinline)) static void find_next(void)
{
    FUNCTIONS(FIND)
}

/* A library's constructor may call one before ours has run. */
#define NEXT(name) (__builtin_expect(!next_##name, 0) ? find_next() : (void)0, next_##name)

/* An allocator that calls its own public functions gets here again, and that is still one block. */
#define PASS_ON(name, size, ...)                                                                             \
    (own.is_inside ? NEXT(name)(__VA_ARGS__)                                                                 \
                   : (own.is_inside = true, taken(NEXT(name)(__VA_ARGS__), size, NEW)))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
EXPORTED void *malloc(size_t size)
{
    return PASS_ON(malloc, size, size);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    return PASS_ON(calloc, count * size, count, size);
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    return PASS_ON(aligned_alloc, size, alignment, size);
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    return PASS_ON(memalign, size, alignment, size);
}

EXPORTED void *valloc(size_t size)
{
    return PASS_ON(valloc, size, size);
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    bool was_inside = own.is_inside;
    own.is_inside = true;
    int result = NEXT(posix_memalign)(block, alignment, size);
    if (!was_inside)
        taken(result ? NULL : *block, size, NEW);
    return result;
}

EXPORTED void *realloc(void *block, size_t size)
{
    if (own.is_inside)
        return NEXT(realloc)(block, size);
    giving_back(block);
    own.is_inside = true;
    return taken(NEXT(realloc)(block, size), size, RESIZED);
}

EXPORTED void free(void *block)
{
    own.frees += block != NULL;
    giving_back(block);
    NEXT(free)(block);
}

EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *block = NEXT(mmap)(address, size, protection, flags, fd, offset);
    if (block != MAP_FAILED && !own.is_inside && flags & MAP_ANONYMOUS && protection & PROT_WRITE)
        taken(block, size, MAPPED);
    return block;
}

EXPORTED __typeof__(mmap64) mmap64 __attribute__((alias("mmap")));

EXPORTED int munmap(void *address, size_t size)
{
    if (!own.is_inside)
        giving_back(address);
    return NEXT(munmap)(address, size);
}

/* Only a mapping that was picked is known to be one that counts. */
EXPORTED void *mremap(void *address, size_t old_size, size_t size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *place = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
    va_end(rest);
    bool was_picked = !own.is_inside && giving_back(address);
    void *block = NEXT(mremap)(address, old_size, size, flags, place);
    if (was_picked)
        taken(block == MAP_FAILED ? address : block, block == MAP_FAILED ? old_size : size, MAPPED);
    return block;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* Or all the children of one parent would pick the same block, or none. */
static void begin_anew(void)
{
    own.ahead = own.rest = own.noise = 0;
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
    every = bytes;
    prof_loaded();
}
