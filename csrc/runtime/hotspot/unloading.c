#include "runtime/hotspot/unloading.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/cursor.h"

#define COUNTERS_SIZE (32 << 10)
#define UNLOADED "java.cls.unloadedClasses"
/* In the counters that jstat reads: where the first entry's offset is, and in an entry its value's. */
#define FIRST_ENTRY 24
#define VALUE_OFFSET 16

static uint64_t read_word(const struct vm *vm, uint64_t address, size_t size)
{
    uint64_t word = 0;
    reader_read(&vm->process->reader, address, &word, size);
    return word;
}

static uint32_t number_at(const uint8_t *bytes, size_t at)
{
    return at < COUNTERS_SIZE - 4
               ? (uint32_t)cursor_unsigned(&(struct cursor){bytes + at, bytes + at + 4, false}, 4)
               : 0;
}

static uint64_t find_unloaded(const struct vm *vm, uint64_t start)
{
    uint8_t *bytes = start ? calloc(1, COUNTERS_SIZE + 1) : NULL;
    uint64_t found = 0;
    if (!bytes)
        return 0;
    reader_read(&vm->process->reader, start, bytes, COUNTERS_SIZE);
    for (size_t at = number_at(bytes, FIRST_ENTRY); !found && number_at(bytes, at);
         at += number_at(bytes, at)) {
        size_t name = at + number_at(bytes, at + 4);
        if (name < COUNTERS_SIZE && strcmp((char *)bytes + name, UNLOADED) == 0)
            found = start + at + number_at(bytes, at + VALUE_OFFSET);
    }
    free(bytes);
    return found;
}

/* A VM that keeps no counters still counts its collections. */
static uint64_t find_counter(const struct hs_details *details, const struct vm *vm)
{
    uint64_t counters = read_word(vm, vm->place.interpreter + (uint64_t)details->counters, 8);
    uint64_t heap = read_word(vm, vm->place.interpreter + (uint64_t)details->heap, 8);
    return counters ? find_unloaded(vm, counters) : heap ? heap + details->collections : 0;
}

uint64_t hs_calm_since(struct hs_unloading *unloading, const struct hs_details *details, const struct vm *vm)
{
    uint32_t count;
    if (!unloading->counter)
        unloading->counter = find_counter(details, vm);
    if (reader_read(&vm->process->reader, unloading->counter, &count, sizeof count) == sizeof count &&
        count != unloading->count) {
        unloading->count = count;
        unloading->calm_since = clock_ns(CLOCK_MONOTONIC);
    }
    return unloading->calm_since;
}
