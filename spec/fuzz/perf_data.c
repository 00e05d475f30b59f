/* A perf.data's records, from their framing to rows. The input starts with the layouts of two events. */
#include "input.h"
#include "sampler/saved/playback.h"

static void add_event(struct saved_events *events, struct cursor *in)
{
    struct saved_event event = {.fields = cursor_unsigned(in, 4), .period = 1};
    event.registers = cursor_unsigned(in, 8);
    event.branch_type = cursor_unsigned(in, 4);
    event.read_format = cursor_unsigned(in, 1);
    event.has_trailers = cursor_unsigned(in, 1);
    if (!vector_push(&events->list, event) ||
        !table_put(&events->by_id, events->list.count, events->list.count))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct playback *playback = playback_new();
    struct cursor in = cursor_over(data, size);
    struct error error;
    struct played played;
    if (!playback)
        abort();
    add_event(&playback->events, &in);
    add_event(&playback->events, &in);
    if (playback_add(playback, in, &error) == 0) {
        /* Real code to walk through, and no file of this machine's. */
        if (playback->files.list.count)
            saved_file_open(playback->files.list.items, NULL, NULL, 0);
        while (playback_next(playback, &played, &error) > 0) {
            if (played.row >= playback->drain.totals->rows.count || !played.event)
                abort();
        }
    }
    playback_free(playback);
    return 0;
}
