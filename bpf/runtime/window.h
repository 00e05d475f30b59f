/* One copy of a stretch of the stack, for a walker that reads a few words of each frame. A read costs far
 * more than its bytes. */
#pragma once

#include <linux/types.h>

#define WINDOW_WORDS 256
#define WINDOW_MOST_READ 8 /* words at a time */

/* Its address is 0 at the start of a sample. */
struct stack_window {
    __u64 address;
    __u64 words[WINDOW_WORDS + WINDOW_MOST_READ];
};

#ifdef __bpf__

/* Returns 0 on success, and else leaves zeros. `size` is a constant, and whole words. */
static __always_inline long window_read(struct stack_window *window, __u64 *into, __u32 size, __u64 address)
{
    __u64 offset = address - window->address;
    if (offset >= 8ULL * WINDOW_WORDS || offset & 7) {
        offset = 0;
        window->address = address;
        if (bpf_probe_read_user(window->words, sizeof window->words,
                                (void *)address)) { /* at the stack's top */
            window->address = 0;
            return bpf_probe_read_user(into, size, (void *)address);
        }
    }
    OPAQUE(offset);
    __builtin_memcpy(into, &window->words[offset / 8 % WINDOW_WORDS], size);
    return 0;
}

#endif
