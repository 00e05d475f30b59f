#include "sampler/values/labels.h"

#include "base/hash.h"

static bool admit(struct drain *drain, const struct value *value)
{
    uint64_t key = hash_bytes(0, value, sizeof *value + value->size);
    if (value->name == NAME_TRACEPOINT || table_get(&drain->label_values, key))
        return true;
    uint64_t count = table_get(&drain->label_counts, value->name);
    return value->kind != VALUE_OTHER && count < drain->options->max_labels &&
           table_put(&drain->label_counts, value->name, count + 1) && table_put(&drain->label_values, key, 1);
}

static bool is_label(const struct value *value)
{
    return value->flags & VALUE_IS_LABEL && value->kind != VALUE_NIL;
}

uint32_t values_label(struct drain *drain, uint32_t row, struct values values)
{
    const struct value *value;
    while ((value = values_next(&values)) && !is_label(value)) {
    }
    if (!value || row == STORE_FAILED)
        return row;
    struct totals *totals = drain->totals;
    struct row plain = totals->rows.items[row];
    struct labels labels = totals->labels.items[plain.labels];
    pthread_mutex_lock(&totals->lock);
    for (; value; value = values_next(&values)) {
        struct value other = {value->name, VALUE_OTHER, value->flags, 0};
        if (!is_label(value))
            continue;
        bool has_room = admit(drain, value);
        drain->counts.label_overflow += !has_room;
        labels.values = totals_add_value(totals, labels.values, has_room ? value : &other);
    }
    row = totals_row(totals, &labels, plain.stack);
    pthread_mutex_unlock(&totals->lock);
    return row;
}
