#include "sampler/values/fields.h"

typedef struct field_reader capture_work;

static struct cursor bytes_from(const struct field_reader *reader, __u8 space, __u64 address)
{
    struct cursor in = reader->record;
    cursor_take(&in, space == IN_RECORD ? address : UINT64_MAX);
    return in;
}

static long capture_bytes(struct field_reader *reader, __u8 space, __u64 address, void *into, __u64 size)
{
    struct cursor in = bytes_from(reader, space, address);
    const uint8_t *bytes = cursor_take(&in, size).at;
    if (!in.failed)
        memcpy(into, bytes, size);
    return in.failed ? -1 : 0;
}

static long capture_string(struct field_reader *reader, __u8 space, __u64 address, void *into, __u64 size)
{
    struct cursor in = bytes_from(reader, space, address);
    size_t left = (size_t)(in.end - in.at),
           length = strnlen((const char *)in.at, left < size ? left : size - 1);
    memcpy(into, in.at, length);
    return in.failed ? -1 : (long)length + 1;
}

#include "capture.h"

struct values fields_read(struct field_reader *reader, const struct capture_plan *plan, struct cursor record)
{
    reader->record = record;
    reader->word_count = 0;
    reader->machine.has_failed = 0;
    for (size_t i = 0; i < plan->step_count && i < MAX_PLAN_STEPS; i++)
        capture_step(reader, &plan->steps[i]);
    return (struct values){reader->words, reader->word_count};
}

struct values fields_of_address(struct field_reader *reader, __u64 address)
{
    reader->words[1] = address;
    add_value(reader, 0, (struct value){NAME_ADDRESS, VALUE_INTEGER, .size = 8});
    reader->words[3] = MAPPING_UNKNOWN;
    add_value(reader, 2, (struct value){NAME_MAPPING, VALUE_MAPPING, .size = 8});
    return (struct values){reader->words, reader->word_count};
}
