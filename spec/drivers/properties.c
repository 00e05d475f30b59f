/* properties NAME SEED: checks one part of the drain path against a plain model of it, on random input. */
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "perf/ring.h"
#include "sampler/bpf/ring.h"
#include "sampler/sample.h"
#include "store/store.h"

typedef struct stack_copy unwind_memory;
#define unwind_read stack_copy_read
#include "unwind.h"

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define RING_SIZE 4096

static uint64_t seed;

static uint64_t below(uint64_t limit)
{
    return limit ? hash_mix(hash_mix(0, ++seed), 1) % limit : 0;
}

static enum decoded decode(const void *record, size_t size, struct raw_sample *sample)
{
    struct raw_end end;
    void *exact = memcpy(malloc(size + !size), record, size); /* so that a sanitizer sees any read past it */
    enum decoded result = sample_decode_bpf(exact, size, sample, &end);
    free(exact);
    return result;
}

static void check_wire(void)
{
    static __u64 words[1 << 16];
    static struct raw_sample sample;
    struct sample_record *head = (void *)words;
    struct sample_record sound = {
        .kind = RECORD_SAMPLE, .process.pid = 1, .status = (__u8)below(STATUS_COUNT)};
    sound.kernel_count = (__u8)below(MAX_KERNEL_FRAMES + 1);
    sound.user_count = (__u16)below(MAX_USER_FRAMES + 1);
    size_t size = sizeof sound + 8UL * (sound.kernel_count + sound.user_count);
    if (below(2)) {
        sound.status = STATUS_WALKING;
        sound.block_count = (__u8)below(4);
        size += sizeof sample.state + sound.block_count * sizeof(struct stack_block);
    }
    *head = sound;
    CHECK(decode(words, size, &sample) == DECODED_SAMPLE);
    CHECK(sample.user - sample.kernel == sound.kernel_count && sample.head.user_count == sound.user_count);
    CHECK(decode(words, below(size), &sample) == DECODED_MALFORMED);
    CHECK(decode(words, size + 1 + below(64), &sample) == DECODED_MALFORMED);

    /* Each of these has the length that its counts call for. */
    head->user_count = MAX_USER_FRAMES + 1;
    CHECK(decode(words, size + 8UL * (head->user_count - sound.user_count), &sample) == DECODED_MALFORMED);
    *head = sound;
    head->source = SOURCE_PROBE;
    CHECK(decode(words, size, &sample) == DECODED_MALFORMED);
    *head = sound;
    head->status = STATUS_WALKING + 1;
    CHECK(decode(words, size, &sample) == DECODED_MALFORMED);
    *head = sound;
    head->kind = RECORD_WAKER + 1;
    CHECK(decode(words, size, &sample) == DECODED_MALFORMED);
    head->kind = RECORD_END;
    CHECK(decode(words, sizeof(struct end_record), &sample) == DECODED_END);
    CHECK(decode(words, size, &sample) == DECODED_MALFORMED);
}

static void check_perf_ring(void)
{
    static struct perf_event_mmap_page page;
    static __u64 data[RING_SIZE / 8], spare[PERF_RECORD_MAX / 8];
    uint64_t written = 0, read = 0;
    page.data_head = page.data_tail = 8 * below(RING_SIZE);
    struct perf_ring ring = {&page, (const uint8_t *)data, RING_SIZE, page.data_head, page.data_head};
    for (int round = 0; round < 50; round++) {
        for (size_t size; page.data_head - page.data_tail + (size = 8 * (2 + below(100))) <= RING_SIZE;
             written++) {
            for (size_t at = 0; at < size; at += 8)
                data[(page.data_head + at) % RING_SIZE / 8] = at ? written : (__u64)size << 48;
            page.data_head += size;
        }
        perf_ring_mark(&ring);
        for (const struct perf_event_header *record; below(8) && (record = perf_ring_peek(&ring, spare));
             read++) {
            for (size_t at = 1; at < record->size / 8U; at++)
                CHECK(((const __u64 *)record)[at] == read);
            perf_ring_release(&ring, record);
        }
    }
    CHECK(read > 0);
    data[ring.tail % RING_SIZE / 8] = 0; /* a record of no size must not hold the reader for ever */
    CHECK(!perf_ring_peek(&ring, spare) && page.data_tail == page.data_head);
}

static void check_bpf_ring(void)
{
    enum { BUSY = 2, DISCARDED = 1 };
    static __u64 data[RING_SIZE / 8];
    uint64_t consumer = 0, producer = 0, expected[RING_SIZE / 16], count = 0, stop = 0;
    for (uint64_t size; producer + 8 + (size = 8 * (1 + below(20))) <= RING_SIZE; producer += 8 + size) {
        uint64_t flags = below(4) ? 0 : below(8) ? DISCARDED : BUSY;
        data[producer / 8] = size | flags << 30;
        data[producer / 8 + 1] = producer;
        stop = stop ? stop : flags == BUSY ? producer + 1 : 0;
        if (!stop && !flags)
            expected[count++] = producer;
    }
    struct bpf_ring ring = {&consumer, &producer, (const uint8_t *)data, RING_SIZE, 0, 0, NULL, 0, 0};
    size_t size, seen = 0;
    bpf_ring_mark(&ring);
    for (const __u64 *record; (record = bpf_ring_next(&ring, &size)); seen++)
        CHECK(seen < count && *record == expected[seen] && consumer <= *record);
    CHECK(seen == count && consumer == (stop ? stop - 1 : producer));
}

static void check_store(void)
{
    enum { STACKS = 200, DEPTH = 4 };
    struct store store = {0};
    uint64_t addresses[STACKS][DEPTH + 1] = {0};
    uint32_t ids[STACKS] = {0}, frames[DEPTH];
    for (size_t i = 0; i < STACKS; i++) {
        size_t length = below(DEPTH + 1);
        for (size_t at = 0; at < length; at++) {
            addresses[i][at] = 1 + below(3);
            ids[i] = store_push(&store, ids[i],
                                store_frame(&store, (struct store_frame){.address = addresses[i][at]}));
        }
        CHECK(store_unfold(&store, ids[i], frames, DEPTH) == length);
        for (size_t at = 0; at < length; at++)
            CHECK(store.frames.items[frames[at]].address == addresses[i][length - 1 - at]);
        for (size_t other = 0; other < i; other++)
            CHECK((ids[other] == ids[i]) == (memcmp(addresses[other], addresses[i], sizeof *addresses) == 0));
    }
    store_free(&store);
}

#define STACK_WORDS 2048
#define STACK_BASE 0x7000000ULL

struct model_frame {
    __u64 pc, sp, fp, aux;
    struct unwind_rule rule;
};

/* Makes a call as some compiler might, and gives the callee with the rule that leads back. */
static struct model_frame call(const struct model_frame *caller, __u64 *stack)
{
    __u64 cfa = caller->sp, *top = &stack[(cfa - STACK_BASE) / 8], size = 8 * (4 + below(20));
    struct model_frame callee = {1 + below(1 << 20), cfa - size, caller->fp, caller->aux, {0}};
    struct unwind_rule *rule = &callee.rule;
    *rule =
        (struct unwind_rule){.kind = RULE_CFA, .cfa_register = UW_SP, .cfa_offset = (__s32)size, .ra = -8};
    top[-1] = caller->pc;
    if (below(2)) {
        top[-3] = caller->aux;
        callee.aux = below(1 << 20);
        rule->aux_offset = -24;
        rule->places |= PLACE_AT_CFA << 4;
    }
    enum { KEEPS_FP, USES_FP, FRAME_RECORD, REALIGNED, NO_TABLES } style = below(UW_CALL_PUSH ? 5 : 4);
    if (style == KEEPS_FP)
        return callee;
    top[-2] = caller->fp;
    callee.fp = style == USES_FP ? below(1 << 20) : cfa - 16;
    rule->fp_offset = -16;
    rule->places |= PLACE_AT_CFA;
    if (style != USES_FP) {
        rule->cfa_register = UW_FP;
        rule->cfa_offset = style == REALIGNED ? -16 : 16;
    }
    if (style == REALIGNED) {
        top[-4] = cfa;
        rule->flags = CFA_INDIRECT;
    }
    if (style == NO_TABLES)
        *rule = (struct unwind_rule){.kind = RULE_FRAME_POINTER, .status = STATUS_JIT_CODE};
    return callee;
}

/* With a word missing from the copy, a walk may stop early. It may not go astray. */
static void check_unwind(void)
{
    static __u64 stack[STACK_WORDS];
    struct model_frame frames[64] = {{1, STACK_BASE + sizeof stack, 0, 0, {.kind = RULE_STOP}}};
    size_t depth = below(ARRAY_LENGTH(frames));
    for (size_t i = 0; i < STACK_WORDS; i++)
        stack[i] = STACK_BASE + 8 * below(STACK_WORDS);
    for (size_t i = 1; i <= depth; i++)
        frames[i] = call(&frames[i - 1], stack);
    size_t hole = below(2) ? STACK_WORDS - 1 - below((frames[0].sp - frames[depth].sp) / 8) : 0;
    struct stack_copy copy = {.count = 2};
    copy.parts[0] = (struct stack_part){STACK_BASE, 8 * hole, (uint8_t *)stack};
    copy.parts[1] = (struct stack_part){STACK_BASE + 8 * (hole + 1), 8 * (STACK_WORDS - hole - 1),
                                        (uint8_t *)&stack[hole + 1]};
    struct unwind_state state = {.known = UW_ALL, .address_mask = ~0ULL, .interrupted = 1};
    state.regs[UW_PC] = frames[depth].pc;
    state.regs[UW_SP] = frames[depth].sp;
    state.regs[UW_FP] = frames[depth].fp;
    state.regs[UW_AUX] = frames[depth].aux;
    int status;
    while ((status = unwind_step(&state, &frames[depth].rule, &copy)) == STATUS_WALKING) {
        const struct model_frame *caller = &frames[--depth];
        CHECK(state.regs[UW_PC] == caller->pc && state.regs[UW_SP] == caller->sp);
        CHECK(state.known & UW_BIT(UW_FP) ? state.regs[UW_FP] == caller->fp : hole != 0);
        CHECK(!(state.known & UW_BIT(UW_AUX)) || state.regs[UW_AUX] == caller->aux);
    }
    CHECK((status == STATUS_COMPLETE) == !depth && (hole || !depth));
}

static void check_table(void)
{
    struct table table = {0};
    uint64_t model[64] = {0};
    for (int step = 0; step < 2000; step++) {
        uint64_t key = below(64), other = below(64);
        model[key] = below(3) ? 1 + below(100) : 0;
        if (model[key])
            CHECK(table_put(&table, key, model[key]));
        else
            table_remove(&table, key);
        CHECK(table_get(&table, other) == model[other]);
    }
    table_clear(&table);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*check)(void);
    } parts[] = {{"wire", check_wire},     {"perf-ring", check_perf_ring}, {"bpf-ring", check_bpf_ring},
                 {"unwind", check_unwind}, {"store", check_store},         {"table", check_table}};
    for (size_t i = 0; argc == 3 && i < ARRAY_LENGTH(parts); i++) {
        if (strcmp(argv[1], parts[i].name) != 0)
            continue;
        seed = strtoull(argv[2], NULL, 10);
        for (int round = 0; round < 300; round++)
            parts[i].check();
        puts("holds");
        return 0;
    }
    return 2;
}
