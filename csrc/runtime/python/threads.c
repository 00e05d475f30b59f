#include "runtime/python/threads.h"

#include <errno.h>

#include "base/clock.h"
#include "base/hash.h"

#define UNWALKED_STACK (64 << 10) /* what is taken to lie beyond a walk that is cut */

static int py_read(struct py_walk *walk, void *into, size_t size, uint64_t address)
{
    struct py_reading *reading = (struct py_reading *)walk;
    ssize_t got = reader_read(reading->reader, address, into, size);
    if (got == (ssize_t)size)
        return 0;
    reading->error = got < 0 ? errno : EFAULT;
    memset(into, 0, size);
    return -1;
}

#define py_stack_pointer(native, index) ((__u32)((const __u64 *)(native))[index])
#define py_copy(into, size, from) memcpy(into, from, size)
#define PY_FUNCTION static
#include "bpf/runtime/python/walk.h"

static void turn_to(struct py_reading *reading, struct reader *reader, const struct vm_place *place,
                    const struct vm_settings *settings)
{
    reading->reader = reader;
    reading->error = 0;
    memcpy(&reading->walk.settings, settings, sizeof reading->walk.settings);
    reading->walk.base = place->interpreter;
    reading->walk.number = (uint64_t)reader->pid << 32 | place->number;
    reading->walk.now = clock_ns(CLOCK_MONOTONIC);
}

/*
 * A sleeper does not tell its thread pointer. But a thread's id is an address just above its stack, and
 * nothing is above the main thread's, which is mostly the one that has started Python.
 */
static uint64_t guess_thread(struct py_walk *walk)
{
    const struct py_layout *layout = &walk->settings.layout;
    uint64_t nearest = UINT64_MAX, oldest = 0;
    int left = PY_MAX_STEPS;
    for (uint64_t interpreter = py_read_word(walk, walk->base + (uint64_t)walk->settings.interpreters);
         interpreter && left-- > 0;
         interpreter = py_read_word(walk, interpreter + layout->interpreter.next)) {
        for (uint64_t state = py_read_word(walk, interpreter + layout->interpreter.states);
             state && left-- > 0 && !py_read_object(walk, walk->object, layout->state.size, state);
             state = py_word(walk->object, layout->state.next)) {
            oldest = py_word(walk->object, layout->state.thread);
            nearest = oldest > walk->sp && oldest < nearest ? oldest : nearest;
        }
    }
    return nearest == UINT64_MAX ? oldest : nearest;
}

static bool passes_through(const struct py_walk *walk, const struct thread_view *thread)
{
    for (size_t i = 0; i < thread->count; i++) {
        if (thread->frames[i] - walk->base - (uint64_t)walk->settings.code < walk->settings.code_size)
            return true;
    }
    return false;
}

static void run(struct py_walk *walk, const struct thread_view *thread)
{
    py_begin(walk, thread->regs, thread->stack_pointers);
    for (int i = 0; i < PY_MAX_STEPS && !py_step(walk, thread->stack_pointers); i++)
        continue;
}

struct vm_section py_walk_thread(struct py_reading *reading, const struct vm_place *place,
                                 const struct vm_settings *settings, const struct thread_view *thread)
{
    struct py_walk *walk = &reading->walk;
    turn_to(reading, thread->reader, place, settings);
    bool is_in_vm = passes_through(walk, thread), is_cut = thread->is_cut || !thread->count;
    if (!is_in_vm && !is_cut)
        return (struct vm_section){NULL, 0};
    walk->sp = thread->regs[UW_SP];
    walk->native_count = (__u32)thread->count;
    uint64_t walked = thread->count ? thread->stack_pointers[thread->count - 1] - walk->sp : 0;
    walk->stack_size = walked > MAX_FRAME_SIZE ? 0 : walked + (is_cut ? UNWALKED_STACK : 0);
    uint64_t key = hash_mix(walk->number, walk->sp / BLOCK_BYTES);
    struct py_guess *guess = &reading->guesses[key % PY_GUESSES];
    walk->thread = guess->thread;
    if (guess->key == key)
        run(walk, thread);
    if (guess->key != key || !walk->frame_count) {
        walk->thread = guess_thread(walk);
        run(walk, thread);
    }
    *guess = (struct py_guess){walk->frame_count && is_in_vm ? key : 0, walk->thread};
    /* Unless the stack bears it out, the guess may be of a thread that has nothing to do with this one. */
    bool is_borne_out = walk->first_anchor ? walk->first_anchor - walk->sp < walk->stack_size
                        : walk->settings.layout.state.c_frame ? walk->stack_size
                                                              : is_in_vm;
    if (!is_borne_out && !(is_in_vm && walk->thread - walk->sp < MAX_FRAME_SIZE))
        walk->count = PY_FIRST_ENTRY;
    walk->words[0] = reading->error == EPERM ? PY_FORBIDDEN : 0;
    return (struct vm_section){walk->words, walk->count};
}

static bool has_not_moved(struct reader *reader, const struct thread_view *sample)
{
    enum { MOST_WORDS = 512 };
    uint64_t now[MOST_WORDS], then, sp = sample->regs[UW_SP],
                                    count = (sample->stack_pointers[sample->count - 1] - sp) / 8;
    count = count < MOST_WORDS ? count : MOST_WORDS;
    bool is_same = reader_read(reader, sp, now, 8 * count) == (ssize_t)(8 * count);
    for (size_t i = 0; is_same && i < count; i++)
        is_same = stack_copy_read(sample->stack, sp + 8 * i, &then) == 0 && then == now[i];
    return is_same;
}

/* Stale words of the native stack name earlier functions as readily as the running one, so they are no help.
 */
struct vm_section py_walk_late(struct py_reading *reading, struct vm *vm, const struct thread_view *sample,
                               bool is_blocked)
{
    struct vm_section section = sample->count ? py_walk_thread(reading, &vm->place, &vm->settings, sample)
                                              : (struct vm_section){NULL, 0};
    if (section.count && !(is_blocked && has_not_moved(sample->reader, sample)))
        reading->walk.words[0] |= PY_READ_LATE;
    return section;
}

bool py_describe_now(struct py_reading *reading, const struct vm *vm, struct py_item *frame)
{
    struct py_walk *walk = &reading->walk;
    turn_to(reading, &vm->process->reader, &vm->place, &vm->settings);
    py_start_over(walk);
    uint64_t shape = py_read_shape(walk, frame->entry.address);
    uint32_t names =
        frame->entry.identity ^ (uint32_t)(shape >> 32); /* 0 if the walker could not read them */
    if (!shape || !py_is_code(walk) || !py_add_names(walk, true) ||
        (frame->entry.identity && names && names != (uint32_t)walk->hash) || !py_describe(walk))
        return false;
    py_emit(walk, frame->entry.address, frame->entry.identity, frame->entry.detail | PY_DESCRIBED);
    return py_next_item((struct vm_section){walk->words, walk->end}, &(size_t){PY_FIRST_ENTRY}, frame);
}
