#include "sampler/values/settle.h"

#define NEAR_MAPPINGS 2
#define LONGEST_STACK_GROWTH (8 << 20)

/*
 * A constant that the program has yet to touch is in its file, and in no page that the kernel could read.
 * Only code's mappings are known, and a file's constants lie next to its code.
 */
static size_t read_constant(const struct process *process, uint64_t address, void *into, size_t size)
{
    size_t next = process_first_mapping_after(process, address);
    for (size_t i = next < NEAR_MAPPINGS ? 0 : next - NEAR_MAPPINGS; i <= next && i < process->mappings.count;
         i++) {
        const struct mapping *mapping = &process->mappings.items[i];
        const struct object *object = mapping->image ? mapping->image->rules.object : NULL;
        const struct segment *segment = object ? object_segment_at(object, address - mapping->bias) : NULL;
        struct file_identity now;
        if (segment && !segment->writable && object_identity_now(object, &now) &&
            memcmp(&now, &object->identity, sizeof now) == 0)
            return object_read(object, address - mapping->bias, into, size);
    }
    return 0;
}

static void settle_text(const struct process *process, const struct unread_text *unread, struct value *value)
{
    char *text = (char *)(value + 1);
    size_t wanted = unread->length + (size_t)(unread->operation == DO_STRING);
    size_t got = process && unread->length <= MAX_TEXT_BYTES
                     ? read_constant(process, unread->address, text, wanted)
                     : 0;
    size_t length = unread->operation == DO_BYTES ? got : strnlen(text, got);
    bool is_whole = length < got || (got == wanted && unread->operation != DO_STRING);
    value->kind = got && is_whole ? VALUE_TEXT : VALUE_NIL;
    value->size = value->kind == VALUE_TEXT ? (__u32)length : 0;
}

static const char *mapping_name(const struct process *process, uint64_t address, __u64 hint)
{
    const struct region *next = process ? regions_from(&process->regions, address) : NULL;
    const char *known = next && next->start <= address && hint != MAPPING_NONE ? next->name->path : NULL;
    __u64 expected = known && known[0] == '/' ? MAPPING_FILE : MAPPING_ANONYMOUS;
    if (address >> 63)
        return "[kernel]";
    if (hint == MAPPING_HEAP)
        return "[heap]";
    if (known && (hint == MAPPING_UNKNOWN || hint == expected))
        return known;
    /* A stack grows only after the fault. */
    if (next && next->start - address < LONGEST_STACK_GROWTH && next->is_stack)
        return "[stack]";
    return hint == MAPPING_NONE ? "[unmapped]" : hint == MAPPING_ANONYMOUS ? "[anon]" : "[unknown]";
}

/* Such a call can lead to only one function. */
static bool follows_direct_call(const struct process *process, uint64_t caller)
{
    const struct mapping *mapping = process_mapping_at(process, caller - 1);
    const struct object *object = mapping && mapping->image ? mapping->image->rules.object : NULL;
    uint8_t code[6];
    if (!object ||
        object_read(object, caller - sizeof code - mapping->bias, code, sizeof code) != sizeof code)
        return false;
    return UW_CALL_PUSH ? code[1] == 0xe8 || (code[0] == 0xff && code[1] == 0x15) : code[5] >> 2 == 0x25;
}

/* True as well if the probe's code is not known. */
static bool is_in_body(const struct drain *drain, const struct process *process, unsigned probe,
                       uint64_t address)
{
    const struct mapping *mapping = process_mapping_at(process, address);
    const struct object *object = mapping && mapping->image ? mapping->image->rules.object : NULL;
    bool has_any = false;
    for (size_t i = 0; i < drain->scope_bodies.count; i++) {
        const struct scope_body *body = &drain->scope_bodies.items[i];
        has_any |= body->probe == probe;
        if (body->probe == probe && object &&
            address - mapping->bias - body->start < body->end - body->start &&
            memcmp(&body->file, &object->identity, sizeof body->file) == 0)
            return true;
    }
    return !has_any;
}

/*
 * An exception or a longjmp leaves a scope unseen, and so does a switch to another fiber. Its caller may then
 * call another function from the same place.
 */
static bool may_be_inside(const struct drain *drain, const struct process *process,
                          const struct raw_sample *sample, unsigned probe, uint64_t caller)
{
    if (!sample || !process || !sample->head.user_count)
        return true;
    bool is_called = false;
    for (size_t i = 1; i < sample->head.user_count; i++) {
        if (caller - sample->user[i] <= 1 && is_in_body(drain, process, probe, sample->user[i - 1]))
            return true;
        is_called |= caller - sample->user[i] <= 1;
    }
    return is_called ? follows_direct_call(process, caller) : sample->head.status != STATUS_COMPLETE;
}

struct values values_settle(struct drain *drain, const struct process *process,
                            const struct raw_sample *sample, struct values values)
{
    __u64 *words = drain->settled, address = 0;
    size_t count = 0;
    __u16 last_scope = NAME_TRACEPOINT;
    for (const struct value *value; (value = values_next(&values));) {
        const __u64 *content = (const __u64 *)(value + 1);
        if (value->kind == VALUE_CALLER && !may_be_inside(drain, process, sample, value->name, *content))
            values_next(&values);
        bool is_of_scope = value->flags & VALUE_IS_HIDDEN && value->name != NAME_TRACEPOINT;
        if (is_of_scope && value->name == last_scope) /* an outer level */
            continue;
        last_scope = is_of_scope ? value->name : last_scope;
        if (value->kind == VALUE_CALLER || value->kind == VALUE_LATER ||
            count + VALUE_WORDS(MAX_TEXT_BYTES + 1) > ARRAY_LENGTH(drain->settled))
            continue;
        struct value *settled = memcpy(words + count, value, sizeof *value + value->size);
        if (value->kind == VALUE_UNREAD) {
            settle_text(process, (const void *)content, settled);
        } else if (value->kind == VALUE_MAPPING) {
            const char *name = mapping_name(process, address, *content);
            *settled = (struct value){NAME_MAPPING, VALUE_TEXT, (__u8)drain->options->mapping_flags,
                                      (__u32)strnlen(name, MAX_TEXT_BYTES)};
            memcpy(settled + 1, name, settled->size);
        } else if (value->kind == VALUE_INTEGER && value->name == NAME_ADDRESS) {
            address = *content;
            settled->flags = (__u8)drain->options->address_flags;
        }
        drain->counts.unread += settled->kind == VALUE_NIL;
        count += VALUE_WORDS(settled->size);
    }
    return (struct values){words, count};
}
