/* Writes, in the working folder, the records of a short life: in the vDSO, which needs no file, and beside
 * it. */
#include <linux/perf_event.h>
#include <stdio.h>

#include "../records.h"
#include "wire.h"

#define VDSO 0x700000000000ULL
#define GENERATED 0x500000ULL
#define STACK 0x7ff000000000ULL
#define PERF_REGISTERS (UW_CALL_PUSH ? 17 : 33)
#define PERF_SP (UW_CALL_PUSH ? 7 : UW_SP)

static FILE *out;

static void put(uint16_t origin, const void *record, size_t size)
{
    fwrite(&(struct envelope){origin, (uint16_t)size}, sizeof(struct envelope), 1, out);
    fwrite(record, 1, size, out);
}

static void put_changes(void)
{
    struct {
        struct perf_event_header header;
        __u64 task, start, size, offset, file[3], flags;
        char path[16];
    } maps[] = {{{PERF_RECORD_MMAP2, 0, 0}, 0, VDSO, 0x2000, 0, {0}, 0, "[vdso]"},
                {{PERF_RECORD_MMAP2, 0, 0}, 0, GENERATED, 0x2000, 0, {0}, 0, "//anon"}};
    struct {
        struct perf_event_header header;
        __u32 ids[4];
    } tasks[] = {{{PERF_RECORD_FORK, 0, 0}, {1, 0, 1, 0}},
                 {{PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, 0}, {1, 1, 'a', 0}},
                 {{PERF_RECORD_EXIT, 0, 0}, {1, 0, 1, 0}}};
    for (size_t i = 0; i < 2; i++)
        put(A_CHANGE, &maps[i], sizeof *maps);
    for (size_t i = 0; i < 3; i++)
        put(A_CHANGE, &tasks[i], sizeof *tasks);
}

static void put_perf_sample(void)
{
    struct {
        struct perf_event_header header;
        __u64 id, task, time, cpu, period, kernel_count, kernel[2];
        __u64 abi, registers[PERF_REGISTERS], size, stack[8], copied;
    } sample = {.kernel_count = 2,
                .kernel = {PERF_CONTEXT_KERNEL, ~0xffffffULL},
                .abi = PERF_SAMPLE_REGS_ABI_64,
                .registers = {[PERF_SP - 1] = STACK, STACK, VDSO + 0x900},
                .size = 64,
                .stack = {STACK + 16, GENERATED + 8, STACK + 32, VDSO + 0xa00},
                .copied = 64};
    put(FROM_PERF, &sample, sizeof sample);
}

static void put_spans(void)
{
    struct {
        struct sample_record head;
        __u64 words[PROBE_WORDS + 2];
    } call = {{.kind = RECORD_START, .source = SOURCE_PROBE, .process.pid = 4},
              {[PROBE_WORDS] = VDSO + 0x900, GENERATED}};
    call.head.data_count = PROBE_WORDS;
    call.head.user_count = 2;
    struct sample_record wait = {.kind = RECORD_START, .source = SOURCE_BLOCKED, .process.pid = 4};
    put(FROM_BPF, &call, sizeof call);
    put(FROM_BPF, &wait, sizeof wait);
    put(A_CUT, "", 0);
    for (int source = SOURCE_BLOCKED; source <= SOURCE_PROBE; source++) {
        struct end_record end = {.kind = RECORD_END, .source = (__u8)source, .time = 9};
        put(FROM_BPF, &end, sizeof end);
    }
}

static void put_values(void)
{
    struct {
        struct sample_record head;
        struct {
            struct value value;
            __u64 word;
        } values[4];
        struct value unread;
        struct unread_text text;
    } sample = {{.kind = RECORD_SAMPLE, .process.pid = 4, .data_count = 11},
                {{{NAME_ADDRESS, VALUE_INTEGER, 0, 8}, VDSO},
                 {{NAME_MAPPING, VALUE_MAPPING, 0, 8}, MAPPING_FILE},
                 {{0, VALUE_CALLER, 0, 8}, VDSO},
                 {{3, VALUE_TEXT, VALUE_IS_LABEL, 5}, 'x'}},
                {4, VALUE_UNREAD, VALUE_IS_LABEL, sizeof(struct unread_text)},
                {VDSO, 9, DO_PREFIX}};
    struct {
        struct sample_record head;
        __u64 woken;
    } waker = {{.kind = RECORD_WAKER, .source = SOURCE_BLOCKED, .data_count = 1}, 0};
    struct sample_record wait = {.kind = RECORD_START, .source = SOURCE_BLOCKED, .process.pid = 4};
    struct end_record end = {.kind = RECORD_END, .source = SOURCE_BLOCKED, .time = 9, .result = WAIT_WOKEN};
    put(FROM_BPF, &sample, sizeof sample);
    put(FROM_BPF, &wait, sizeof wait);
    put(FROM_BPF, &waker, sizeof waker);
    put(A_CUT, "", 0);
    put(FROM_BPF, &end, sizeof end);
}

static void put_unfinished_walk(void)
{
    static struct {
        struct sample_record head;
        struct unwind_state state;
        __u64 address, stack[BLOCK_BYTES / 8];
    } sample = {{.kind = RECORD_SAMPLE, .status = STATUS_WALKING, .process.pid = 4, .block_count = 1},
                {.regs = {[UW_FP] = STACK, [UW_SP] = STACK, [UW_PC] = GENERATED}, UW_ALL, ~0ULL},
                STACK,
                {STACK + 16, VDSO + 0x900}};
    put(FROM_BPF, &sample, sizeof sample);
}

int main(void)
{
    void (*const lives[])(void) = {put_perf_sample, put_spans, put_unfinished_walk, put_values};
    for (int i = 0; i < 4; i++) {
        if (!(out = fopen((char[]){(char)('a' + i), 0}, "w")))
            return 1;
        put_changes();
        lives[i]();
        fclose(out);
    }
    return 0;
}
