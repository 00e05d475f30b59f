/*
 * precise: gives the drain two samples that were interrupted 8 bytes into a function, as only a real PMU
 * makes them. The event of one was 4 bytes into it, and of the other in another function. Prints where each
 * leaf is.
 */
#include <stdio.h>
#include <unistd.h>

#include "process/snapshot.h"
#include "process/tasks.h"
#include "sampler/drain.h"
#include "sampler/resolve.h"

static struct drain drain;
static struct raw_sample sample;

static long leaf_of(uintptr_t event)
{
    struct {
        struct sample_record head;
        __u64 event, leaf;
    } record = {{.kind = RECORD_SAMPLE, .process.pid = (__u32)getpid(), .kernel_count = 1, .user_count = 1},
                event,
                (uintptr_t)leaf_of + 8};
    struct raw_end end;
    struct process *process = processes_get(&drain.processes, getpid());
    if (!process || sample_decode_bpf(&record, sizeof record, &sample, &end) != DECODED_SAMPLE)
        return -1;
    process_snapshot(&drain.processes, process);
    uint32_t frames[2];
    const struct store *store = &drain.totals->store;
    if (store_unfold(store, resolve_stack(&drain, process, &sample).stack, frames, 2) != 1)
        return -1;
    uint64_t bias = process_mapping_at(process, record.leaf)->bias;
    return (long)(store->frames.items[frames[0]].address + bias - (uintptr_t)leaf_of);
}

int main(void)
{
    static const struct session_options options = {.keep = true, .depth = MAX_USER_FRAMES};
    if (!drain_init(&drain, &options))
        return 2;
    long inside = leaf_of((uintptr_t)leaf_of + 4);
    printf("%ld %ld\n", inside, leaf_of((uintptr_t)main));
    drain_free(&drain);
    return 0;
}
