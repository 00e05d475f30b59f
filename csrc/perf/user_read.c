#include "perf/user_read.h"

#include <stdatomic.h>

#if defined(__x86_64__)

static uint64_t read_counter(uint32_t index)
{
    return __builtin_ia32_rdpmc((int)index);
}

static uint64_t read_cycles(void)
{
    return __builtin_ia32_rdtsc();
}

#elif defined(__aarch64__)

#define READ_REGISTER(name, value) __asm__ volatile("mrs %0, " name : "=r"(value))

static uint64_t read_counter(uint32_t index)
{
    uint64_t value = 0;
    /* The register is part of the instruction, and selecting one indirectly is not allowed in user space. */
    // clang-format off
#define COUNTER(n) case n: READ_REGISTER("pmevcntr" #n "_el0", value); break;
    switch (index) {
    COUNTER(0) COUNTER(1) COUNTER(2) COUNTER(3) COUNTER(4) COUNTER(5) COUNTER(6) COUNTER(7)
    COUNTER(8) COUNTER(9) COUNTER(10) COUNTER(11) COUNTER(12) COUNTER(13) COUNTER(14) COUNTER(15)
    COUNTER(16) COUNTER(17) COUNTER(18) COUNTER(19) COUNTER(20) COUNTER(21) COUNTER(22) COUNTER(23)
    COUNTER(24) COUNTER(25) COUNTER(26) COUNTER(27) COUNTER(28) COUNTER(29) COUNTER(30)
    case 31: READ_REGISTER("pmccntr_el0", value); break;
    default: READ_REGISTER("s3_3_c9_c4_0", value); /* PMICNTR_EL0, which older assemblers cannot name */
    }
    // clang-format on
    return value;
}

static uint64_t read_cycles(void)
{
    uint64_t value;
    READ_REGISTER("cntvct_el0", value);
    return value;
}

#else
#error "prof runs on x86-64 and arm64"
#endif

/* The time since the kernel last wrote the page's own two times. */
static uint64_t time_since_update(const volatile struct perf_event_mmap_page *page)
{
    uint64_t cycles = read_cycles();
    if (page->cap_user_time_short)
        cycles = page->time_cycles + ((cycles - page->time_cycles) & page->time_mask);
    return page->time_offset + (uint64_t)((__uint128_t)cycles * page->time_mult >> page->time_shift);
}

bool user_read(const volatile struct perf_event_mmap_page *page, struct counter_value *value)
{
    /* The kernel writes the page on this same CPU, so only the compiler needs holding back. */
    uint32_t sequence;
    do {
        sequence = page->lock;
        atomic_signal_fence(memory_order_seq_cst);
        uint32_t index = page->index; /* zero when it is off the PMU, or access is not granted */
        value->enabled = page->time_enabled;
        value->running = page->time_running;
        if (!page->cap_user_rdpmc || !index)
            return false;
        if (page->cap_user_time) {
            uint64_t passed = time_since_update(page);
            value->enabled += passed;
            value->running += passed;
        } else if (value->enabled != value->running) {
            return false; /* stale times would scale it wrongly */
        }
        unsigned spare = (64 - page->pmc_width) & 63;
        value->count =
            (uint64_t)page->offset + (uint64_t)((int64_t)(read_counter(index - 1) << spare) >> spare);
        atomic_signal_fence(memory_order_seq_cst);
    } while (page->lock != sequence);
    return true;
}
