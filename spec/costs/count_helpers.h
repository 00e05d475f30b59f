/* Goes before each BPF source in the build of `make test-costs`, and counts the helpers that one user's tasks
 * call. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define COUNTED_USER 54321

enum { READS_OF_TARGET, OTHER_HELPERS, KINDS_OF_HELPER };

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, KINDS_OF_HELPER);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u64));
} helper_calls SEC(".maps");

static __always_inline void count_helper(__u32 kind)
{
    __u64 *count = bpf_map_lookup_elem(&helper_calls, &kind);
    __u64 is_counted = ((__u64)((__u32)bpf_get_current_uid_gid() ^ COUNTED_USER) - 1) >> 63;
    if (count)
        __sync_fetch_and_add(count, is_counted);
}

#define COUNTED(kind, call) (count_helper(kind), call)
#define bpf_probe_read_user(...) COUNTED(READS_OF_TARGET, bpf_probe_read_user(__VA_ARGS__))
#define bpf_probe_read_kernel(...) COUNTED(OTHER_HELPERS, bpf_probe_read_kernel(__VA_ARGS__))
#define bpf_probe_read_kernel_str(...) COUNTED(OTHER_HELPERS, bpf_probe_read_kernel_str(__VA_ARGS__))
#define bpf_map_lookup_elem(...) COUNTED(OTHER_HELPERS, bpf_map_lookup_elem(__VA_ARGS__))
#define bpf_ktime_get_ns() COUNTED(OTHER_HELPERS, bpf_ktime_get_ns())
#define bpf_ringbuf_output(...) COUNTED(OTHER_HELPERS, bpf_ringbuf_output(__VA_ARGS__))
#define bpf_ringbuf_query(...) COUNTED(OTHER_HELPERS, bpf_ringbuf_query(__VA_ARGS__))
