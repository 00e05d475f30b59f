/* The rings. Writers to one ring share its lock, so a large machine's CPUs are spread over several. */
#pragma once

#include "maps.h"

struct ring {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} ring0 SEC(".maps"), ring1 SEC(".maps"), ring2 SEC(".maps"), ring3 SEC(".maps"), ring4 SEC(".maps"),
    ring5 SEC(".maps"), ring6 SEC(".maps"), ring7 SEC(".maps");

/* Only the rings in use exist. The verifier knows the mask, and so never reaches the others. */
static __always_inline void *own_ring(void)
{
    __u32 which = settings.ring_mask ? bpf_get_smp_processor_id() & settings.ring_mask : 0;
    if (which & 4)
        return which & 2 ? (which & 1 ? &ring7 : &ring6) : (which & 1 ? &ring5 : &ring4);
    return which & 2 ? (which & 1 ? &ring3 : &ring2) : (which & 1 ? &ring1 : &ring0);
}

GLOBAL __u64 ring_waiting(void)
{
    return bpf_ringbuf_query(own_ring(), BPF_RB_AVAIL_DATA);
}
