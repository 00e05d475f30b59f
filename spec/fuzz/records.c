/* The input is a record of the BPF programs, a perf sample, and a line of /proc/PID/maps. */
#include <string.h>

#include "input.h"

#include "process/snapshot.h"
#include "sampler/engine.h"

static void decode(struct engine *engine, const __u64 *words, size_t size)
{
    static struct raw_sample sample;
    struct span_end_record end;
    struct process *process = processes_add(&engine->processes, getpid());
    /* Generated code only: nothing of the input is used as a path or a pid of this machine. */
    process_map(&engine->processes, process, getpid(),
                &(struct mapped){.start = 0x1000, .end = 1ULL << 40, .path = ""});
    if (sample_decode_bpf(words, size, &sample, &end) == DECODED_SAMPLE)
        engine_take(engine, process, &sample);
    const struct perf_event_header *header = (const void *)words;
    __u64 id;
    if (size >= sizeof *header && header->size == size && sample_decode_perf(header, &sample, &id))
        engine_take(engine, process, &sample);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct session_options options = {.totals = true, .depth = MAX_USER_FRAMES, .queue = 4};
    struct engine *engine = calloc(1, sizeof *engine);
    __u64 *words = memcpy(malloc(size + !size), data, size);
    if (engine && engine_init(engine, &options))
        decode(engine, words, size);
    if (engine)
        engine_free(engine);
    free(engine);
    free(words);

    struct mapped mapped;
    char *line = strndup((const char *)data, size);
    if (line && maps_parse_line(line, &mapped) && strlen(mapped.path) > size)
        abort();
    free(line);
    return 0;
}
