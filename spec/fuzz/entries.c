/* The ring of the preloaded library, and the ledger behind it. Each block must end up kept, filtered or lost.
 */
#include "sampler/allocations/entries.h"

#include <string.h>

#include "input.h"

/* Mere bytes would seldom name a site or a block twice, so each of them stands for a small word. */
static size_t put_entry(struct channel *channel, size_t at, const uint8_t *data, size_t size)
{
    size_t words = data[1] % 16U < size - 2 ? data[1] % 16U : size - 2;
    union entry_heading heading = {{data[0] % 8, 1 + words, data[1] >> 7, data[0] >> 6}};
    channel->ring[at] = data[0] & 32 ? 0x9e3779b97f4a7c15ULL * data[1] : heading.word;
    for (size_t i = 0; i < words; i++)
        channel->ring[at + 1 + i] = (uint64_t)(int64_t)(int8_t)data[2 + i];
    return words;
}

static uint64_t sum_of(struct ledger *ledger)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < ledger->blocks.count; i++)
        sum += ledger->blocks.items[i].size;
    return sum;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct session_options options = {.depth = MAX_USER_FRAMES, .runtime = RUNTIME_MIXED};
    static struct channel channel;
    struct drain *drain = calloc(1, sizeof *drain);
    if (!drain || !drain_init(drain, &options) || !processes_add(&drain->processes, NO_SUCH_PID))
        abort();
    struct ledger ledger = {.is_for_peak = size % 3 == 1};
    struct entries entries = {drain,       &channel,     size % 3 ? &ledger : NULL,
                              NO_SUCH_PID, SOURCE_PROBE, .tail = 0};
    entries_note_thread(&entries, 0, &(struct sample_record){.tid = NO_SUCH_PID, .process.pid = NO_SUCH_PID});
    channel.head = 0;
    for (size_t at = 0, words; at + 2 <= size && at < CHANNEL_RING_WORDS / 2; at += 2 + words) {
        words = put_entry(&channel, channel.head, data + at, size - at);
        channel.head += 1 + words;
    }
    entries_read_ahead(&entries, size % 7);
    entries_read(&entries, (struct reach){entries_end(&entries), 64, size % 64, false});
    entries_read(&entries, (struct reach){.end = channel.head, .is_last = true});
    uint64_t accounted = drain->counts.samples + drain->counts.filtered, unjudged = 0;
    for (int cause = 0; cause < LOSS_COUNT; cause++)
        accounted += drain->counts.lost[cause];
    if (accounted != drain->counts.taken || sum_of(&ledger) != ledger.bytes)
        abort();
    size_t cursor = 0;
    for (const struct block *block; (block = ledger_next(&ledger, &cursor, &unjudged));)
        entries_count(drain, block->site, block->size);
    ledger_clear(&ledger);
    entries_free(&entries);
    drain_free(drain);
    free(drain);
    return 0;
}
