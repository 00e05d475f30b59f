#include "sampler/sample.h"

#include <linux/perf_event.h>
#include <sys/auxv.h>

static const __u64 *take_words(struct cursor *in, uint64_t count)
{
    return (const __u64 *)cursor_take(in, count > UINT32_MAX ? UINT64_MAX : count * 8).at;
}

const struct value *values_next(struct values *values)
{
    const struct value *value = (const void *)values->words;
    if (!values->count || VALUE_WORDS(value->size) > values->count)
        return NULL;
    values->words += VALUE_WORDS(value->size);
    values->count -= VALUE_WORDS(value->size);
    return value;
}

static bool are_sound(struct values values)
{
    static const __u32 sizes[] = {[VALUE_INTEGER] = 8,
                                  [VALUE_UNREAD] = sizeof(struct unread_text),
                                  [VALUE_MAPPING] = 8,
                                  [VALUE_CALLER] = 8};
    if (values.count > MAX_DATA_WORDS)
        return false;
    for (const struct value *value; (value = values_next(&values));) {
        if (value->kind > VALUE_CALLER ||
            (value->kind == VALUE_TEXT ? value->size > MAX_TEXT_BYTES : value->size != sizes[value->kind]))
            return false;
    }
    return !values.count;
}

static size_t argument_count(const struct sample_record *head)
{
    return head->kind == RECORD_WAKER ? 1 : head->source >= SOURCE_PROBE ? PROBE_WORDS : 0;
}

/* A waker that is no target may have no pid, and has no user frames. */
static bool is_consistent(const struct sample_record *head)
{
    return head->status <= STATUS_WALKING && head->kernel_count <= MAX_KERNEL_FRAMES &&
           head->user_count <= MAX_USER_FRAMES && head->runtime_count <= MAX_RUNTIME_WORDS &&
           head->data_count >= argument_count(head) &&
           head->block_count <= (head->status == STATUS_WALKING ? MAX_COPIED_BLOCKS : 0) &&
           (head->kind == RECORD_WAKER ? head->source == SOURCE_BLOCKED : head->process.pid != 0) &&
           (head->source != SOURCE_EVENT || head->event < MAX_SAMPLED_EVENTS);
}

static void decode_precise(struct raw_sample *sample)
{
    struct sample_record *head = &sample->head;
    bool has_words = head->kernel_count && head->source == SOURCE_EVENT;
    sample->precise = has_words && !head->in_kernel ? sample->kernel[0] : 0;
    /* The kernel's own call chain begins with a mark. */
    if (sample->precise || (has_words && sample->kernel[0] == PERF_CONTEXT_KERNEL)) {
        sample->kernel++;
        head->kernel_count--;
    }
}

enum decoded sample_decode_bpf(const void *data, size_t size, struct raw_sample *sample, struct raw_end *end)
{
    uint8_t kind = size ? *(const uint8_t *)data : 0;
    if (kind == RECORD_END && size >= sizeof end->head && size % 8 == 0) {
        memcpy(&end->head, data, sizeof end->head);
        end->values =
            (struct values){(const __u64 *)data + sizeof end->head / 8, (size - sizeof end->head) / 8};
        bool may_have_values = end->head.source >= SOURCE_PROBE;
        return !end->values.count || (may_have_values && are_sound(end->values)) ? DECODED_END
                                                                                 : DECODED_MALFORMED;
    }
    struct sample_record *head = &sample->head;
    if ((kind != RECORD_SAMPLE && kind != RECORD_START && kind != RECORD_WAKER) || size < sizeof *head)
        return DECODED_MALFORMED;
    memcpy(head, data, sizeof *head);
    if (!is_consistent(head))
        return DECODED_MALFORMED;
    struct cursor in = cursor_over(data, size);
    cursor_take(&in, sizeof *head);
    sample->arguments = take_words(&in, argument_count(head));
    sample->values.count = head->data_count - argument_count(head);
    sample->values.words = take_words(&in, sample->values.count);
    sample->kernel = take_words(&in, head->kernel_count);
    sample->user = take_words(&in, head->user_count);
    sample->walked = head->user_count;
    sample->runtime = take_words(&in, head->runtime_count);
    sample->stack.count = sample->stack.last_used = 0;
    sample->stack.extend = NULL;
    if (head->status == STATUS_WALKING) {
        const uint8_t *state = cursor_take(&in, sizeof sample->state).at;
        const struct stack_block *blocks =
            (const void *)cursor_take(&in, head->block_count * sizeof *blocks).at;
        if (in.failed)
            return DECODED_MALFORMED;
        memcpy(&sample->state, state, sizeof sample->state);
        for (size_t i = 0; i < head->block_count; i++) {
            if (blocks[i].address)
                sample->stack.parts[sample->stack.count++] =
                    (struct stack_part){blocks[i].address, BLOCK_BYTES, blocks[i].bytes};
        }
    }
    if (in.failed || in.at != in.end || !are_sound(sample->values))
        return DECODED_MALFORMED;
    decode_precise(sample);
    return DECODED_SAMPLE;
}

__u64 user_address_mask(void)
{
    /* The first stack lies at the top of the address space. */
    return UW_CALL_PUSH ? ~0ULL : ~0ULL >> __builtin_clzll(getauxval(AT_RANDOM));
}

const __u64 perf_sample_fields = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                 PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN |
                                 PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;

#if defined(__x86_64__)
/* ax bx cx dx si di bp sp ip, then r8 to r15 */
const __u64 perf_sample_registers = 0xff01ff;
#define PERF_REGISTER(i) ((const uint8_t[]){10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0}[i])
#else
const __u64 perf_sample_registers = UW_BIT(UW_PC + 1) - 1;
#define PERF_REGISTER(i) (i)
#endif

void sample_decode_user(struct cursor *in, __u64 registers, struct raw_sample *sample)
{
    struct unwind_state *state = &sample->state;
    uint64_t abi = cursor_unsigned(in, 8);
    *state = (struct unwind_state){.known = UW_ALL, .address_mask = user_address_mask(), .interrupted = 1};
    unsigned wanted = 0;
    for (__u64 left = abi ? registers | perf_sample_registers : 0; left; left &= left - 1) {
        __u64 bit = left & -left, value = registers & bit ? cursor_unsigned(in, 8) : 0;
        if (!(perf_sample_registers & bit))
            continue;
        state->regs[PERF_REGISTER(wanted)] = value;
        if (!(registers & bit))
            state->known &= ~UW_BIT(PERF_REGISTER(wanted));
        wanted++;
    }
    uint64_t size = cursor_unsigned(in, 8);
    const uint8_t *bytes = cursor_take(in, size).at;
    uint64_t copied = size ? cursor_unsigned(in, 8) : 0;
    in->failed |= copied > size;
    sample->stack.parts[0] = (struct stack_part){state->regs[UW_SP], copied, bytes};
    sample->stack.count = 1;
    sample->stack.last_used = 0;
    sample->stack.extend = NULL;
    sample->user = &state->regs[UW_PC];
    if (abi == PERF_SAMPLE_REGS_ABI_32) {
        sample->head.user_count = 1;
        sample->head.status = STATUS_UNSUPPORTED_ABI;
    } else if (state->regs[UW_PC]) {
        sample->head.status = STATUS_WALKING;
    }
}

__u64 sample_perf_id(const struct perf_event_header *record)
{
    return record->size >= sizeof *record + 8 ? *(const __u64 *)(record + 1) : 0;
}

bool sample_decode_perf(const struct perf_event_header *record, __u64 period, __u64 data_fields,
                        struct raw_sample *sample)
{
    struct cursor in = cursor_over(record, record->size);
    struct sample_record *head = &sample->head;
    cursor_take(&in, sizeof *record);
    *head = (struct sample_record){.kind = RECORD_SAMPLE, .source = SOURCE_EVENT, .uid = UINT32_MAX};
    head->in_kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
    cursor_take(&in, 8); /* the id */
    head->process.pid = (__u32)cursor_unsigned(&in, 4);
    head->tid = (__u32)cursor_unsigned(&in, 4);
    head->time = cursor_unsigned(&in, 8);
    sample->address = data_fields & PERF_SAMPLE_ADDR ? cursor_unsigned(&in, 8) : 0;
    head->cpu = (__u16)cursor_unsigned(&in, 8);
    head->weight = period ? period : cursor_unsigned(&in, 8);
    uint64_t count = cursor_unsigned(&in, 8);
    sample->kernel = take_words(&in, count);
    if (in.failed)
        return false;
    if (count && sample->kernel[0] == PERF_CONTEXT_KERNEL) {
        sample->kernel++;
        head->kernel_count = (__u8)(count - 1 < MAX_KERNEL_FRAMES ? count - 1 : MAX_KERNEL_FRAMES);
    }
    sample->arguments = sample->runtime = sample->kernel;
    sample->values.count = 0;
    sample->tracepoint = cursor_take(&in, data_fields & PERF_SAMPLE_RAW ? cursor_unsigned(&in, 4) : 0);
    sample_decode_user(&in, perf_sample_registers, sample);
    return !in.failed;
}
