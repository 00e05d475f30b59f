#include "sampler/inspect/resident.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

#define PIECE_BYTES (256ULL << 10)
#define IS_THERE (3ULL << 62) /* of an entry of pagemap: in memory, or swapped out */
#define IS_FILES (1ULL << 61)

struct listing {
    address_ranges *ranges;
    uint64_t bytes;
    int page_map;
};

static void add(struct listing *listing, uint64_t start, uint64_t end)
{
    address_ranges *ranges = listing->ranges;
    listing->bytes += end - start;
    if (ranges->count && ranges->items[ranges->count - 1].end == start)
        ranges->items[ranges->count - 1].end = end;
    else
        (void)vector_push(ranges, (struct address_range){start, end});
}

/* `written` is how many of its bytes are the process's own. */
static void add_mapping(struct listing *listing, struct address_range mapping, uint64_t written)
{
    uint64_t entries[4096], page = (uint64_t)getpagesize(), enough = listing->bytes + written;
    if (mapping.start == mapping.end)
        return;
    if (written >= mapping.end - mapping.start || (written && listing->page_map < 0)) {
        add(listing, mapping.start, mapping.end);
        return;
    }
    /* A sanitizer or an arena may reserve terabytes. Pages that were only read count here, and not in
     * `written`. */
    bool is_vast = mapping.end - mapping.start > 1ULL << 34;
    for (uint64_t at = mapping.start;
         written && at < mapping.end && !(is_vast && listing->bytes >= enough);) {
        size_t count = (mapping.end - at) / page;
        count = count < ARRAY_LENGTH(entries) ? count : ARRAY_LENGTH(entries);
        if (!file_read_at(listing->page_map, entries, 8 * count, at / page * 8))
            return;
        for (size_t i = 0; i < count; i++, at += page) {
            if (entries[i] & IS_THERE && !(entries[i] & IS_FILES))
                add(listing, at, at + page);
        }
    }
}

uint64_t resident_list(pid_t pid, address_ranges *ranges)
{
    char path[64], *line = NULL, *rest;
    pid_t thread = live_thread(pid);
    snprintf(path, sizeof path, "/proc/%d/pagemap", thread);
    struct listing listing = {ranges, 0, open(path, O_RDONLY | O_CLOEXEC)};
    snprintf(path, sizeof path, "/proc/%d/smaps", thread);
    FILE *file = fopen(path, "re");
    struct address_range mapping = {0, 0};
    uint64_t written = 0;
    ranges->count = 0;
    for (size_t room = 0; file && getline(&line, &room, file) > 0;) {
        uint64_t start = strtoull(line, &rest, 16);
        if (*rest == '-') {
            add_mapping(&listing, mapping, written);
            uint64_t end = strtoull(rest + 1, &rest, 16);
            bool is_private = strncmp(rest, " rw-p", 5) == 0 || strncmp(rest, " rwxp", 5) == 0;
            mapping = (struct address_range){start, is_private ? end : start};
            written = 0;
        } else if (strncmp(line, "Anonymous:", 10) == 0 || strncmp(line, "Swap:", 5) == 0) {
            written += strtoull(strchr(line, ':') + 1, NULL, 10) << 10;
        }
    }
    add_mapping(&listing, mapping, written);
    free(line);
    if (file)
        fclose(file);
    file_close(&listing.page_map);
    return listing.bytes;
}

bool resident_read(struct reader *reader, const address_ranges *ranges,
                   bool (*take)(void *context, uint64_t address, const uint64_t *words, size_t size),
                   void *context)
{
    uint64_t *words = malloc(PIECE_BYTES);
    bool goes_on = words;
    for (size_t i = 0; i < ranges->count && goes_on; i++) {
        for (uint64_t at = ranges->items[i].start, end = ranges->items[i].end; at < end && goes_on;
             at += PIECE_BYTES) {
            ssize_t got = reader_read(reader, at, words, end - at < PIECE_BYTES ? end - at : PIECE_BYTES);
            goes_on = got <= 0 || take(context, at, words, (size_t)got);
        }
    }
    free(words);
    return goes_on;
}
