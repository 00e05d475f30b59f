/* A session's records, from decoding to the totals. Each sample must end up kept, lost or skipped. */
#include <string.h>

#include "input.h"
#include "process/tasks.h"
#include "records.h"
#include "sampler/intake.h"

#include "sampler/changes.h"
#include "sampler/pending.h"

#define INODE_WORD 6 /* of a PERF_RECORD_MMAP2 */

/* Nothing in the input may lead to a process or a file of this machine. */
static __u32 harmless(__u32 pid)
{
    return NO_SUCH_PID + pid % 4;
}

static void apply_change(struct drain *drain, struct perf_event_header *record)
{
    __u32 *ids = (__u32 *)(record + 1);
    bool is_of_task = record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT;
    for (size_t i = 0; i < (is_of_task ? 4 : 2) && sizeof *record + 4 * i < record->size; i++)
        ids[i] = harmless(ids[i]);
    if (record->type == PERF_RECORD_MMAP2 && record->size / 8 > INODE_WORD)
        ((__u64 *)record)[INODE_WORD] = 0;
    change_apply(&drain->processes, record, 1);
}

static void take(struct drain *drain, struct raw_sample *sample)
{
    drain->counts.taken++;
    sample->head.process.pid = harmless(sample->head.process.pid);
    sample->head.cpu %= 256; /* each number up to it takes memory */
    intake_record(drain, sample);
}

static void deliver(struct drain *drain, unsigned origin, void *record, size_t size)
{
    static struct raw_sample sample;
    if (origin == FROM_BPF) {
        struct raw_end end;
        enum decoded decoded = sample_decode_bpf(record, size, &sample, &end);
        if (decoded == DECODED_SAMPLE)
            take(drain, &sample);
        else if (decoded == DECODED_END)
            pending_end(drain, &end);
    } else if (origin == A_CUT) {
        struct totals *next = totals_new();
        if (next) {
            pending_move(drain, next);
            drain_cut(drain, next);
        }
    } else if (size >= sizeof(struct perf_event_header)) {
        struct perf_event_header *header = record;
        header->size = (__u16)(size & ~7U); /* which the ring's reader sees to */
        if (origin == A_CHANGE)
            apply_change(drain, header);
        else if (sample_decode_perf(header, header->misc >> 15, header->misc & 1 << 14 ? PERF_DATA_FIELDS : 0,
                                    &sample))
            take(drain, &sample);
    }
}

static bool is_balanced(const struct drain *drain)
{
    __u64 accounted = drain->counts.samples + drain->skipped;
    for (int cause = 0; cause < LOSS_COUNT; cause++)
        accounted += drain->counts.lost[cause];
    return accounted == drain->counts.taken;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct session_options options = {.keep = true,
                                                   .timeline = true,
                                                   .depth = MAX_USER_FRAMES,
                                                   .queue = 4,
                                                   .max_labels = 2,
                                                   .with_address = 1,
                                                   .runtime = RUNTIME_MIXED};
    struct drain *drain = calloc(1, sizeof *drain);
    if (!drain || !drain_init(drain, &options))
        abort();
    struct envelope envelope;
    for (size_t at = 0; at + sizeof envelope <= size; at += envelope.size) {
        memcpy(&envelope, data + at, sizeof envelope);
        at += sizeof envelope;
        size_t length = envelope.size < size - at ? envelope.size : size - at;
        void *record = memcpy(malloc(length + !length), data + at, length); /* aligned, and no longer */
        deliver(drain, envelope.origin % ORIGIN_COUNT, record, length);
        free(record);
    }
    pending_drop(drain);
    if (!is_balanced(drain))
        abort();
    drain_free(drain);
    free(drain);
    return 0;
}
