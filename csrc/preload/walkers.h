/*
 * The VMs' walkers, compiled a third time. Each also has a sketch: a hash of all that tells its frames from
 * others, which is many times quicker, so that a site is walked only once.
 */
#pragma once

#include "bpf/runtime/lua_common/vm.h"
#include "bpf/runtime/python/vm.h"
#include "preload/native.h"

#define KNOWN_PROTOTYPES 2048

/* One look at a thread's VMs. */
struct look {
    struct link *link;
    struct view view;
    uint64_t hash;
    bool is_unsure;  /* the walk is to be left to the kernel */
    bool can_change; /* the hash may come to stand for other frames */
    bool has_news;   /* prof has functions to read while they are there */
    __u64 *words;    /* of the sections so far */
    size_t word_count;
};

struct lua_workspace {
    struct vm_walk walk; /* first, so that its reads find the rest */
    struct look *look;
    uint32_t vm; /* whose layout the walk has */
    struct watched_prototype {
        uint64_t key, code, code_size;
        struct vm_identity identity;
    } prototypes[KNOWN_PROTOTYPES];
};

struct python_workspace {
    struct py_walk walk; /* likewise */
    struct look *look;
    uint32_t vm;
};

#pragma GCC visibility push(hidden)

void lua_sketch(struct lua_workspace *workspace, const struct channel_vm *vm, struct look *look);
void lua_walk(struct lua_workspace *workspace, const struct channel_vm *vm, struct look *look);
void python_sketch(struct python_workspace *workspace, const struct channel_vm *vm, struct look *look);
void python_walk(struct python_workspace *workspace, const struct channel_vm *vm, struct look *look);
/* Before anything is freed, if `unlocked` is not 0. */
void python_stand_clear(void);

#pragma GCC visibility pop

INLINED void look_add_section(struct look *look, const struct channel_vm *vm, const void *words, size_t count)
{
    if (count > MAX_SECTION_WORDS || look->word_count + 1 + count > MAX_RUNTIME_WORDS) {
        look->is_unsure = true;
        return;
    }
    struct section_header header = {vm->place.number, (__u32)count};
    __builtin_memcpy(&look->words[look->word_count], &header, sizeof header);
    __builtin_memcpy(&look->words[look->word_count + 1], words, 8 * count);
    look->word_count += 1 + count;
}

INLINED bool look_passes_through(const struct look *look, uint64_t start, uint64_t size)
{
    for (size_t i = 0; i < look->view.count; i++) {
        if (look->view.frames[i] - start < size)
            return true;
    }
    return false;
}
