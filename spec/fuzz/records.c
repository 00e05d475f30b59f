/* A session's records, from decoding to the ledger. Each sample must end up kept, lost or skipped. */
#include <string.h>

#include "input.h"
#include "records.h"

#include "sampler/changes.h"
#include "sampler/spans.h"

#define INODE_WORD 6 /* of a PERF_RECORD_MMAP2 */

/* Nothing in the input may lead to a process or a file of this machine. */
static __u32 harmless(__u32 pid)
{
    return NO_SUCH_PID + pid % 4;
}

static void apply_change(struct engine *engine, struct perf_event_header *record)
{
    __u32 *ids = (__u32 *)(record + 1);
    bool is_of_task = record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT;
    for (size_t i = 0; i < (is_of_task ? 4 : 2) && sizeof *record + 4 * i < record->size; i++)
        ids[i] = harmless(ids[i]);
    if (record->type == PERF_RECORD_MMAP2 && record->size / 8 > INODE_WORD)
        ((__u64 *)record)[INODE_WORD] = 0;
    change_apply(&engine->processes, record, 1);
}

static void take(struct engine *engine, struct raw_sample *sample)
{
    engine->counts.taken++;
    sample->head.process.pid = harmless(sample->head.process.pid);
    sample->head.cpu %= 256; /* each number up to it takes memory */
    engine_take(engine, processes_get(&engine->processes, (pid_t)sample->head.process.pid), sample);
}

static void deliver(struct engine *engine, unsigned origin, void *record, size_t size)
{
    static struct raw_sample sample;
    if (origin == FROM_BPF) {
        struct span_end_record end;
        enum decoded decoded = sample_decode_bpf(record, size, &sample, &end);
        if (decoded == DECODED_SAMPLE)
            take(engine, &sample);
        else if (decoded == DECODED_SPAN_END)
            spans_end(engine, &end);
    } else if (origin == A_CUT) {
        engine_cut(engine);
    } else if (size >= sizeof(struct perf_event_header)) {
        struct perf_event_header *header = record;
        __u64 id;
        header->size = (__u16)(size & ~7U); /* which the ring's reader sees to */
        if (origin == A_CHANGE)
            apply_change(engine, header);
        else if (sample_decode_perf(header, &sample, &id))
            take(engine, &sample);
    }
}

static bool is_balanced(const struct engine *engine)
{
    __u64 accounted = engine->counts.samples + engine->skipped;
    for (int cause = 0; cause < LOSS_COUNT; cause++)
        accounted += engine->counts.lost[cause];
    return accounted == engine->counts.taken;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct session_options options = {
        .totals = true, .timeline = true, .depth = MAX_USER_FRAMES, .queue = 4, .lua = 1};
    struct engine *engine = calloc(1, sizeof *engine);
    if (!engine || !engine_init(engine, &options))
        abort();
    struct envelope envelope;
    for (size_t at = 0; at + sizeof envelope <= size; at += envelope.size) {
        memcpy(&envelope, data + at, sizeof envelope);
        at += sizeof envelope;
        size_t length = envelope.size < size - at ? envelope.size : size - at;
        void *record = memcpy(malloc(length + !length), data + at, length); /* aligned, and no longer */
        deliver(engine, envelope.origin % ORIGIN_COUNT, record, length);
        free(record);
    }
    spans_drop(engine);
    if (!is_balanced(engine))
        abort();
    engine_free(engine);
    free(engine);
    return 0;
}
