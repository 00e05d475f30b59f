/* CPython. Other threads' states may be freed at any time, so the thread's own is asked for and not searched.
 */
#include <pthread.h>

#include "preload/walkers.h"

#define SKETCHED_TEXT 256
#define NO_HASH (~0ULL) /* a string's own follows its length */
#define RECENT_CODES 8

/* A guess at a frame is not read. */
static int py_read(struct py_walk *walk, void *into, size_t size, uint64_t address)
{
    if (!walk->is_guess && read_bytes(into, size, address))
        return 0;
    ((struct python_workspace *)walk)->look->is_unsure = true;
    __builtin_memset(into, 0, size);
    return -1;
}

#define py_stack_pointer(native, index) ((__u32)((const __u64 *)(native))[index])
#define py_copy(into, size, from) __builtin_memcpy(into, from, size)
#define PY_FUNCTION static
#include "bpf/runtime/python/walk.h"

typedef int question(void);

static _Atomic(question *) is_ending;

void python_stand_clear(void)
{
    if (is_ending && is_ending())
        count_wait(&since_fork->unlocked);
}

struct visit {
    uint64_t state, interpreter; /* the former is 0 if there are no frames to read */
    bool is_unlocked;
};

/* Python ends by freeing the states of the threads that do not hold its lock. That waits for those in here.
 */
static struct visit visit_begin(struct python_workspace *workspace, const struct channel_vm *vm,
                                struct look *look)
{
    struct py_walk *walk = &workspace->walk;
    const struct py_layout *layout = &walk->settings.layout;
    struct visit visit = {0};
    if (workspace->vm != vm->place.number) {
        walk->number = workspace->vm = vm->place.number;
        walk->base = vm->place.interpreter;
        __builtin_memcpy(&walk->settings, &vm->settings, sizeof walk->settings);
    }
    if (!look_passes_through(look, walk->base + (uint64_t)walk->settings.code, walk->settings.code_size))
        return visit;
    workspace->look = look;
    walk->is_guess = 0;
    if ((visit.is_unlocked = !((question *)vm->functions[FOR_HOLDS_LOCK])())) {
        is_ending = (question *)vm->functions[FOR_IS_ENDING];
        since_fork->unlocked++;
        if (((question *)vm->functions[FOR_IS_ENDING])()) {
            look->is_unsure = true;
            return visit;
        }
    }
    uint64_t state = ((uint64_t(*)(void))vm->functions[FOR_OWN_STATE])();
    visit.interpreter = py_read_word(walk, walk->base + (uint64_t)walk->settings.interpreters);
    /* With several interpreters a thread may have a state in each. */
    look->is_unsure |=
        visit.interpreter &&
        (!state || py_read_word(walk, state + layout->state.interpreter) != visit.interpreter ||
         py_read_word(walk, visit.interpreter + layout->interpreter.next));
    visit.state = visit.interpreter && !look->is_unsure ? state : 0;
    return visit;
}

static void visit_end(struct visit visit)
{
    if (visit.is_unlocked)
        since_fork->unlocked--;
}

/* A dropped function's successor gets the addresses of all its parts, so only their text tells the two apart.
 */
static uint64_t sketch_string(const struct py_layout *layout, uint64_t string)
{
    if (!is_readable(string, layout->string.ascii))
        return 0;
    if (word_at(string + layout->string.length + 8) != NO_HASH)
        return word_at(string + layout->string.length + 8);
    uint64_t state = int_at(string + layout->string.state) >> layout->string.state_shift;
    uint64_t size = word_at(string + layout->string.length) * (state & PY_WIDTH_BITS), hash = size;
    uint64_t text = string + (state & PY_IS_ASCII ? layout->string.ascii : layout->string.compact);
    uint64_t at = size > SKETCHED_TEXT ? (size - SKETCHED_TEXT) & ~7ULL : 0;
    if (!(state & PY_IS_COMPACT) || !is_readable(text + at, size - at + 1))
        return string;
    for (; at < size; at += 8)
        hash = (hash << 29 | hash >> 35) * 0x9e3779b97f4a7c15ULL + word_at(text + at);
    return hash;
}

/* Returns how many frames there are. */
static size_t sketch_frames(struct py_walk *walk, uint64_t state, struct look *look, uint64_t *result)
{
    const struct py_layout *layout = &walk->settings.layout;
    uint64_t frame =
        layout->state.frame
            ? py_read_word(walk, state + layout->state.frame)
            : py_read_word(walk, py_read_word(walk, state + layout->state.c_frame) + layout->c_frame.frame);
    uint64_t hash = *result, file = 0, file_hash = 0, codes[RECENT_CODES] = {0}, identities[RECENT_CODES];
    uint64_t page = NO_PAGE;
    size_t count = 0;
    for (size_t i = 0; frame && i < PY_MAX_ENTRIES; i++, frame = word_at(frame + layout->frame.previous)) {
        if ((look->is_unsure |= !is_readable_near(&page, frame, layout->frame.size)))
            break;
        uint64_t mark = layout->family == PY_ONE_FRAME_A_CALL ? 0 : byte_at(frame + layout->frame.mark);
        if (layout->family == PY_SHIMS && mark >= PY_FIRST_SHIM_OWNER) {
            hash = hash_mix(hash, mark);
            continue;
        }
        uint64_t code = word_at(frame + layout->frame.code) & ~3ULL,
                 slot = (code >> 4 ^ code >> 8) % RECENT_CODES;
        if (codes[slot] != code || !code) {
            if ((look->is_unsure |= !is_readable(code, layout->code.size)))
                break;
            if (word_at(code + layout->code.file) != file)
                file_hash = sketch_string(layout, file = word_at(code + layout->code.file));
            codes[slot] = code;
            identities[slot] =
                hash_mix(code + ((uint64_t)int_at(code + layout->code.first_line) << 48), file_hash) +
                sketch_string(layout, word_at(code + layout->code.name));
        }
        uint64_t place =
            layout->code.bytecode ? word_at(frame + layout->frame.pc) : int_at(frame + layout->frame.pc);
        hash = hash_mix(hash, identities[slot] + place + (mark << 56));
        count++;
    }
    *result = hash;
    return count;
}

void python_sketch(struct python_workspace *workspace, const struct channel_vm *vm, struct look *look)
{
    struct visit visit = visit_begin(workspace, vm, look);
    if (visit.state)
        sketch_frames(&workspace->walk, visit.state, look, &look->hash);
    visit_end(visit);
}

void python_walk(struct python_workspace *workspace, const struct channel_vm *vm, struct look *look)
{
    struct py_walk *walk = &workspace->walk;
    const struct view *view = &look->view;
    struct visit visit = visit_begin(workspace, vm, look);
    py_start_over(walk);
    if (visit.state) {
        walk->sp = view->regs[UW_SP];
        walk->stack_size = view->stack_pointers[view->count - 1] - walk->sp;
        walk->native_count = (__u32)view->count;
        walk->thread = (uint64_t)pthread_self();
        walk->is_remembered = 1;
        walk->state = visit.state;
        walk->interpreter = visit.interpreter;
        walk->interpreter_id = py_read_word(walk, visit.interpreter + walk->settings.layout.interpreter.id);
        for (int i = 0; i < PY_MAX_STEPS && (walk->state || walk->frame || walk->anchor); i++) {
            if (py_step(walk, view->stack_pointers))
                break;
        }
        look->has_news |= walk->has_news;
        /* Under a greenlet, the walk goes on where the sketch ends. */
        look->can_change |= sketch_frames(walk, visit.state, look, &(uint64_t){0}) < walk->frame_count;
    }
    visit_end(visit);
    look_add_section(look, vm, walk->words, walk->count);
}
