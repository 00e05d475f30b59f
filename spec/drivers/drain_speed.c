/*
 * drain_speed CPUS STACKS: replays a ring of 30-frame samples through the drain path, and through a bare loop
 * that copies and hashes the same records. Prints the nanoseconds that each takes for a sample.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "process/tasks.h"
#include "sampler/bpf/ring.h"
#include "sampler/drain.h"
#include "sampler/intake.h"

#define FRAMES 30
#define RECORDS 32768
#define RING_SIZE (16 << 20)
#define PASSES 30

struct slot {
    __u64 length;
    struct sample_record head;
    __u64 frames[FRAMES];
};

static struct drain drain;
static struct raw_sample sample;

static void fill(struct slot *slots, uint64_t cpus, uint64_t stacks)
{
    for (uint64_t i = 0; i < RECORDS; i++) {
        uint64_t stack = hash_mix(1, i) % stacks;
        slots[i].length = sizeof *slots - sizeof slots->length;
        slots[i].head = (struct sample_record){.kind = RECORD_SAMPLE,
                                               .tid = (__u32)(1 + stack % cpus),
                                               .weight = 1000,
                                               .process.pid = (__u32)getpid(),
                                               .cpu = (__u16)(i % cpus),
                                               .user_count = FRAMES,
                                               .comm = "replayed"};
        for (uint64_t depth = 0; depth < FRAMES; depth++)
            slots[i].frames[depth] = (uintptr_t)fill + (depth < 3 ? stack >> 6 * depth & 63 : depth);
    }
}

static uint64_t replay(const struct slot *slots, bool bare)
{
    uint64_t consumer, producer = RECORDS * sizeof *slots, began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct bpf_ring ring = {&consumer, &producer, (const uint8_t *)slots, RING_SIZE, 0, 0, NULL, 0, 0};
    struct raw_end end;
    size_t size;
    bool blocked;
    bpf_ring_mark(&ring);
    for (const void *data; (data = bpf_rings_next(&ring, 1, UINT64_MAX, &size, &blocked));) {
        if (bare) {
            uint64_t hash = hash_bytes(0, memcpy(drain.unwinder.frames, data, size), size);
            __asm__ volatile("" : : "r"(hash) : "memory");
        } else if (sample_decode_bpf(data, size, &sample, &end) == DECODED_SAMPLE) {
            intake_sample(&drain, processes_get(&drain.processes, (pid_t)sample.head.process.pid), &sample);
        }
    }
    return clock_ns(CLOCK_THREAD_CPUTIME_ID) - began;
}

int main(int argc, char **argv)
{
    static const struct session_options options = {.keep = true, .depth = MAX_USER_FRAMES};
    static struct slot slots[RECORDS];
    if (argc != 3 || !drain_init(&drain, &options))
        return 2;
    fill(slots, strtoul(argv[1], NULL, 10), strtoul(argv[2], NULL, 10));
    uint64_t drained = 0, bare = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        drained += replay(slots, false);
        bare += replay(slots, true);
    }
    printf("%.1f %.1f\n", (double)drained / PASSES / RECORDS, (double)bare / PASSES / RECORDS);
    bool all_kept = drain.counts.status[STATUS_COMPLETE] == (__u64)PASSES * RECORDS;
    drain_free(&drain);
    return !all_kept;
}
