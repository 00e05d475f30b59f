#include "preload/common.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SPINS 200
#define NAPS 10000
#define NAP_NS 50000

OF_THREAD struct own own;

void *pages_new(size_t size, int sharing, int advice)
{
    int saved = errno;
    void *pages = (void *)syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                                  sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1L, 0L);
    if (pages != MAP_FAILED && advice && syscall(SYS_madvise, pages, size, advice) < 0) {
        pages_free(pages, size);
        pages = MAP_FAILED;
    }
    errno = saved;
    return pages == MAP_FAILED ? NULL : pages;
}

void pages_free(void *pages, size_t size)
{
    if (pages)
        syscall(SYS_munmap, pages, size);
}

int word_wait(const void *word, uint32_t value, long nanoseconds)
{
    int saved = errno;
    struct timespec longest = {.tv_nsec = nanoseconds};
    int result = syscall(SYS_futex, word, FUTEX_WAIT, value, &longest) < 0 ? errno : 0;
    errno = saved;
    return result;
}

void count_wait(const atomic_int *count)
{
    for (int turn = 0, now; (now = *count) && turn < SPINS + NAPS; turn++) {
        if (turn >= SPINS)
            word_wait(count, (uint32_t)now, NAP_NS);
    }
}
