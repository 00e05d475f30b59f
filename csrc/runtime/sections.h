/* The part of a sample that its VMs have added: a list of sections, each with a header. */
#pragma once

#include "runtime/runtime.h"

#define HEADER_WORDS (sizeof(struct section_header) / 8)

/* A VM's section; empty if it has none, or the list is damaged before it. */
static inline struct vm_section section_find(const __u64 *words, size_t count, uint32_t vm)
{
    struct section_header header;
    for (size_t at = HEADER_WORDS; at <= count; at += header.word_count + HEADER_WORDS) {
        memcpy(&header, &words[at - HEADER_WORDS], sizeof header);
        if (header.word_count > count - at || header.word_count > MAX_SECTION_WORDS)
            break;
        if (header.vm == vm)
            return (struct vm_section){&words[at], header.word_count};
    }
    return (struct vm_section){NULL, 0};
}

/* Adds one to a list of `count` words, unless it is empty or has no room, and returns the new count. */
static inline size_t section_append(__u64 words[MAX_RUNTIME_WORDS], size_t count, uint32_t vm,
                                    struct vm_section section)
{
    if (!section.count || count + HEADER_WORDS + section.count > MAX_RUNTIME_WORDS)
        return count;
    memcpy(&words[count], &(struct section_header){vm, (__u32)section.count}, sizeof(struct section_header));
    memcpy(&words[count + HEADER_WORDS], section.words, 8 * section.count);
    return count + HEADER_WORDS + section.count;
}
