/* Any plan on any tracepoint's record gives sound values, and reads nothing beyond that record. */
#include <string.h>

#include "input.h"
#include "sampler/values/fields.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct capture_plan plan;
    static struct field_reader reader;
    size_t steps = size ? data[0] % (MAX_PLAN_STEPS + 1) : 0, taken = 1 + steps * sizeof *plan.steps;
    if (taken > size)
        return 0;
    plan.step_count = steps;
    memcpy(plan.steps, data + 1, taken - 1);
    struct values values = fields_read(&reader, &plan, cursor_over(data + taken, size - taken));
    if (values.count > MAX_DATA_WORDS)
        abort();
    for (const struct value *value; (value = values_next(&values));) {
        if (value->size > MAX_TEXT_BYTES)
            abort();
    }
    if (values.count)
        abort();
    return 0;
}
