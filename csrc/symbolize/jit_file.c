/* Both formats are described in Linux's tools/perf/Documentation: jit-interface and jitdump-specification. */
#include "symbolize/jit_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/hash.h"
#include "symbolize/lines.h"

#define STEP (1 << 20)
#define MAX_ITEMS (1 << 24)
#define BYTES_PER_ITEM 64 /* of a perf map */
#define MAX_RECORDS_PER_STEP 4096
#define DUMP_MAGIC 0x4a695444
#define DUMP_USES_CYCLES 1 /* its times are the processor's counter */

enum { CODE_LOAD, CODE_MOVE };

struct map_reading {
    struct jit_file *file;
    uint64_t since_ns, stop;
};

static bool has_grown(struct jit_file *file)
{
    struct stat status;
    if (file->fd < 0 || file->is_broken || file->code.is_full || fstat(file->fd, &status) < 0)
        return false;
    file->size = (uint64_t)status.st_size;
    file->written_ns = (uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_mtim.tv_nsec;
    return file->size != file->offset;
}

static uint64_t tail_hash(const struct jit_file *file)
{
    char bytes[256];
    size_t size = file->offset < sizeof bytes ? file->offset : sizeof bytes;
    return size && file_read_at(file->fd, bytes, size, file->offset - size) ? hash_bytes(1, bytes, size) : 0;
}

/* Lines have no times, but the file's own is that of its last line. */
static uint64_t time_of_line(const struct map_reading *reading)
{
    if (reading->file->offset != reading->file->size)
        return reading->since_ns;
    uint64_t now = clock_ns(CLOCK_MONOTONIC), age = clock_ns(CLOCK_REALTIME) - reading->file->written_ns;
    return age < now - reading->since_ns ? now - age : reading->since_ns;
}

/* "START SIZE name" */
static bool add_line(void *context, const char *line)
{
    struct map_reading *reading = context;
    uint64_t start, size;
    if (lines_field(&line, &start) && lines_field(&line, &size) && line[0])
        jit_code_add(&reading->file->code, start, size, time_of_line(reading), line);
    return reading->file->offset < reading->stop;
}

bool jit_file_read_map(struct jit_file *file, uint64_t since_ns)
{
    /* The JVM writes its whole map again each time that it is asked for it. */
    if (file->fd >= 0 && tail_hash(file) != file->tail)
        file->offset = file->tail = 0;
    if (!has_grown(file))
        return false;
    struct map_reading reading = {file, since_ns, file->offset + STEP};
    uint64_t start = file->offset;
    lines_read(file->fd, &file->offset, reading.stop + STEP, add_line, &reading);
    file->tail = tail_hash(file);
    file->items += (file->offset - start) / BYTES_PER_ITEM;
    file->code.is_full |= file->items > MAX_ITEMS;
    return file->offset >= reading.stop;
}

static bool read_dump_header(struct jit_file *file)
{
    struct {
        uint32_t magic, version, size, machine, padding, pid;
        uint64_t time, flags;
    } header;
    if (!file_read_at(file->fd, &header, sizeof header, 0))
        return false;
    file->is_broken = header.magic != DUMP_MAGIC || header.size < sizeof header;
    file->has_times = !(header.flags & DUMP_USES_CYCLES);
    file->offset = header.size;
    return !file->is_broken;
}

static bool read_record(struct jit_file *file, uint64_t since_ns)
{
    char bytes[2048];
    ssize_t got = pread(file->fd, bytes, sizeof bytes - 1, (off_t)file->offset);
    struct cursor record = cursor_over(bytes, got > 0 ? (size_t)got : 0);
    uint64_t kind = cursor_unsigned(&record, 4), size = cursor_unsigned(&record, 4);
    uint64_t time = cursor_unsigned(&record, 8);
    file->is_broken = !record.failed && size < 16;
    if (record.failed || file->is_broken || file->offset + size > file->size)
        return false;
    if (size < (uint64_t)got)
        record.end = (const uint8_t *)bytes + size;
    bytes[record.end - (const uint8_t *)bytes] = '\0';
    file->offset += size;
    file->last_ns = time;
    since_ns = file->has_times ? time : since_ns;

    cursor_take(&record, 16); /* pid, tid and vma */
    uint64_t address = cursor_unsigned(&record, 8);
    uint64_t moved_to = kind == CODE_MOVE ? cursor_unsigned(&record, 8) : 0;
    uint64_t code_size = cursor_unsigned(&record, 8);
    cursor_take(&record, 8); /* a serial number */
    if (kind == CODE_LOAD && !record.failed && record.at[0])
        jit_code_add(&file->code, address, code_size, since_ns, (const char *)record.at);
    else if (kind == CODE_MOVE && !record.failed)
        jit_code_move(&file->code, address, moved_to, code_size, since_ns);
    return true;
}

bool jit_file_read_dump(struct jit_file *file, uint64_t since_ns)
{
    if (!has_grown(file) || (!file->offset && !read_dump_header(file)))
        return false;
    for (int count = 0; count < MAX_RECORDS_PER_STEP; count++)
        if (!read_record(file, since_ns))
            return false;
    file->items += MAX_RECORDS_PER_STEP;
    file->code.is_full |= file->items > MAX_ITEMS;
    return true;
}

void jit_file_close(struct jit_file *file)
{
    file_close(&file->fd);
    jit_code_free(&file->code);
    *file = (struct jit_file){.fd = -1};
}
