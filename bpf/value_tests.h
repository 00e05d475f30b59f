/* A filter's tests of the values that a record has so far. */
#pragma once

#include "maps.h"

enum outcome { FAILS, PASSES, UNDECIDED };

GLOBAL int in_ranges(const struct filter_test *test, __u64 value)
{
    for (int i = 0; test && i < MAX_FILTER_RANGES; i++) {
        if (value - test->ranges[i].low < test->ranges[i].count)
            return 1;
    }
    return 0;
}

static __always_inline __u64 match_letter(const struct filter_test *test, __u64 matched, __u8 letter)
{
    return (matched << 1 & test->letters[letter]) | (matched & test->stars);
}

struct value_test {
    struct scratch *work;
    const struct filter_test *test;
};

/* Stays at the value that is wanted, or else goes past the last. */
static long find_value(__u32 index __attribute__((unused)), const struct value_test *run)
{
    struct scratch *work = run->work;
    __u64 at = work->tested;
    OPAQUE(at);
    if (at >= MAX_DATA_WORDS || at >= work->word_count)
        return 1;
    const struct value *value = (const void *)&work->words[at];
    if (value->name == run->test->name)
        return 1;
    work->tested = at + VALUE_WORDS(value->size);
    return 0;
}

static long match_text(__u32 index, const struct value_test *run)
{
    struct scratch *work = run->work;
    __u64 at = 8 * (work->tested + 1) + index;
    OPAQUE(at);
    if (at >= 8UL * MAX_DATA_WORDS)
        return 1;
    work->matched = match_letter(run->test, work->matched, ((const __u8 *)work->words)[at]);
    return work->matched ? 0 : 1;
}

GLOBAL int test_value(struct scratch *work, const struct filter_test *test)
{
    if (!work || !test || !settings.values || test->field != FIELD_VALUE)
        return FAILS;
    struct value_test run = {work, test};
    work->tested = work->record.source >= SOURCE_PROBE ? PROBE_WORDS : 0;
    bpf_loop(MAX_PLAN_STEPS, find_value, &run, 0);
    __u64 at = work->tested;
    OPAQUE(at);
    if (at >= MAX_DATA_WORDS || at >= work->word_count)
        return FAILS;
    const struct value *value = (const void *)&work->words[at];
    if (value->kind == VALUE_INTEGER)
        return in_ranges(test, work->words[at + 1]);
    if (value->kind != VALUE_TEXT)
        return value->kind == VALUE_NIL ? FAILS : UNDECIDED;
    work->matched = 1;
    bpf_loop(value->size, match_text, &run, 0);
    return work->matched & test->accept ? PASSES : FAILS;
}

static long test_each_value(__u32 index, const struct value_test *run)
{
    __u64 at = index;
    OPAQUE(at);
    if (at < MAX_FILTER_TESTS) {
        __u64 outcome = test_value(run->work, &run->test[at]);
        run->work->outcomes |= (outcome & PASSES) << at | (outcome & UNDECIDED) << (MAX_FILTER_TESTS - 1);
    }
    return 0;
}

/* A bit for each test that passes, and one above those if any is undecided. */
static __always_inline __u64 test_values(struct scratch *work, const struct task_filter *filter)
{
    struct value_test run = {work, filter->tests};
    work->outcomes = 0;
    bpf_loop(filter->test_count, test_each_value, &run, 0);
    return work->outcomes;
}
