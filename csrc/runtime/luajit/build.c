#include "runtime/luajit/build.h"

#include <elf.h>

#include "object/elf/fde.h"
#include "runtime/luajit/layouts.h"

#define SMALLEST_INTERPRETER (8 << 10)
#define LARGEST_INTERPRETER (64 << 10)
#define LOWEST_ACTIVITY (-16)

/* It is written in assembly, with one unwind rule from its first byte to its last. */
static struct code_range find_interpreter(const struct elf_section *code)
{
    static const uint8_t x86[] = {0x86, 0x02, 0x83, 0x03, 0x8f, 0x04, 0x8e, 0x05},
                         arm64[] = {0x9e, 0x01, 0x9d, 0x02};
    struct object *object = code->file->object;
    bool is_arm = object->machine == EM_AARCH64;
    for (uint64_t at = 0; at < code->size; at += SMALLEST_INTERPRETER) {
        struct fde fde;
        if (!fde_find(object, code->address + at, &fde))
            continue;
        size_t size = (size_t)(fde.program.end - fde.program.at);
        struct code_range range = {fde.start, fde.end - fde.start};
        bool found = range.size >= SMALLEST_INTERPRETER && range.size <= LARGEST_INTERPRETER && size >= 10 &&
                     (is_arm ? memmem(fde.program.at, 7, arm64, sizeof arm64) && fde.program.at[0] >> 6 != 1
                             : memcmp(fde.program.at + 2, x86, sizeof x86) == 0);
        fde_free(&fde);
        if (found)
            return range;
    }
    return (struct code_range){0, 0};
}

static void note_strings(struct vm_layout *layout, unsigned length, unsigned text)
{
    layout->string.length = (__u8)length;
    layout->string.hash = (__u8)(length - 4);
    layout->string.text = (__u8)text;
}

/* The last that the interpreter sets is that of leaving a trace, or with no compiler that of C. */
static void note_activity(struct vm_layout *layout, int lowest)
{
    layout->jit.in_c = (__s8)(lowest + (layout->jit.traces ? 2 : 0));
}

#if defined(__x86_64__)

#define ANY 0x100

/* The next place that has these bytes; NULL if there is none. The code ends well after any of them. */
#define FIND(code, ...)                                                                                      \
    find_bytes(code, (const uint16_t[]){__VA_ARGS__}, sizeof(uint16_t[]){__VA_ARGS__} / sizeof(uint16_t))

static const uint8_t *find_bytes(struct cursor code, const uint16_t *pattern, size_t size)
{
    for (; code.end - code.at > 64; code.at++) {
        size_t same = 0;
        while (same < size && (pattern[same] == ANY || pattern[same] == code.at[same]))
            same++;
        if (same == size)
            return code.at;
    }
    return NULL;
}

/* r14 points to the dispatch table, which lies at a fixed distance after the global state. */
static bool derive(struct cursor code, struct vm_layout *layout)
{
    const uint8_t *wide = FIND(code, 0x49, 0x81, 0xc6), /* add r14, distance */
        *dispatch = wide ? wide : FIND(code, 0x41, 0x81, 0xc6);
    /* mov dword [r14+activity], -1 */
    const uint8_t *activity = FIND(code, 0x41, 0xc7, 0x86, ANY, ANY, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff);
    /* mov r15, [rbp+anchor]; mov [rsp+previous], r15 */
    const uint8_t *entry = FIND(code, 0x4c, 0x8b, 0x7d, ANY, 0x4c, 0x89, 0x7c, 0x24);
    /* In string.byte: cmp dword [rbp+length], 1; jb; movzx ebp, byte [rbp+text] */
    const uint8_t *byte = FIND(code, 0x83, 0x7d, ANY, 0x01, 0x0f, 0x82, ANY, ANY, ANY, ANY, 0x0f, 0xb6, 0x6d);
    /* mov rcx, [r14+traces]; mov rax, [rcx+rax*8]; mov rax, [rax+code] */
    const uint8_t *trace =
        wide ? FIND(code, 0x49, 0x8b, 0x8e, ANY, ANY, ANY, ANY, 0x48, 0x8b, 0x04, 0xc1, 0x48, 0x8b, 0x40)
             : FIND(code, 0x41, 0x8b, 0x8e, ANY, ANY, ANY, ANY, 0x8b, 0x04, 0x81, 0x48, 0x8b, 0x40);
    /* On resuming: mov [r14+running], rbp; mov dword [r14+activity], -1 */
    const uint8_t *running = FIND(code, wide ? 0x49 : 0x41, 0x89, 0xae, ANY, ANY, 0xff, 0xff, 0x41, 0xc7,
                                  0x86, ANY, ANY, 0xff, 0xff, 0xff);
    *layout = luajit_layout(!wide);
    if (!dispatch || !activity || !entry || !byte || entry[3] != layout->state.anchor)
        return false;
    uint32_t distance = vm_int(dispatch, 3);
    layout->jit.activity = (__u16)(distance + vm_int(activity, 3));
    layout->jit.running = running ? (__u16)(distance + vm_int(running, 3)) : 0;
    layout->jit.previous = entry[8];
    note_strings(layout, byte[2], byte[13]);
    if (trace) {
        const uint8_t *base =
            FIND(cursor_over(trace, 96), wide ? 0x49 : 0x41, 0x89, 0x96); /* mov [r14+base], rdx */
        if (!base || trace[wide ? 14 : 13] != luajit_trace_layout(layout)->code)
            return false;
        layout->jit.traces = (__u16)(distance + vm_int(trace, 3));
        layout->jit.trace_base = (__u16)(distance + vm_int(base, 3));
    }
    int lowest = -1;
    for (const uint8_t *at; (at = FIND(code, 0x41, 0xc7, 0x86, activity[3], activity[4])); code.at = at + 1) {
        int value = (int32_t)vm_int(at, 7);
        lowest = value < lowest && value > LOWEST_ACTIVITY ? value : lowest;
    }
    note_activity(layout, lowest);
    return true;
}

#else

#define GLOBAL 22 /* the register that points to the global state */
#define STATE 23
#define LOAD_64 0xf9400000
#define STORE_64 0xf9000000
#define LOAD_32 0xb9400000
#define STORE_32 0xb9000000
#define LOAD_8 0x39400000
#define MOVE_NOT 0x12800000
#define REACH 6 /* instructions: others are scheduled between those that belong together */

/* The offset of a load or a store, in units of its size, if it is from that register; else 0. */
static unsigned offset_of(uint32_t word, uint32_t kind, unsigned from)
{
    return (word & 0xffc003e0) == (kind | from << 5) ? word >> 10 & 0xfff : 0;
}

static void examine(const uint32_t *at, struct vm_layout *layout, int *lowest)
{
    if (offset_of(*at, STORE_64, GLOBAL) && (*at & 31) == JIT_BASE)
        layout->jit.trace_base = (__u16)(8 * offset_of(*at, STORE_64, GLOBAL));
    /* The state is stored in a buffer too, which comes earlier. */
    if ((*at & 31) == STATE && 8 * offset_of(*at, STORE_64, GLOBAL) > layout->jit.running)
        layout->jit.running = (__u16)(8 * offset_of(*at, STORE_64, GLOBAL));
    /* In string.byte, the first byte and then the length. */
    if (!layout->string.text && offset_of(at[0], LOAD_8, 0) && offset_of(at[1], LOAD_32, 0))
        note_strings(layout, 4 * offset_of(at[1], LOAD_32, 0), offset_of(at[0], LOAD_8, 0));
    for (const uint32_t *next = at + 1; next <= at + REACH; next++) {
        /* ldr x0, [global, traces]; ldr any, [x0, any, lsl 3] */
        if (offset_of(*at, LOAD_64, GLOBAL) && !(*at & 31) && (*next & 0xffe0ffe0) == 0xf8607800 &&
            next <= at + 2)
            layout->jit.traces = (__u16)(8 * offset_of(*at, LOAD_64, GLOBAL));
        int value = ~(int)(*at >> 5 & 0xffff);
        if ((*at & 0xffe00000) != MOVE_NOT || value <= LOWEST_ACTIVITY || (*next & 31) != (*at & 31) ||
            !offset_of(*next, STORE_32, GLOBAL))
            continue;
        layout->jit.activity = (__u16)(4 * offset_of(*next, STORE_32, GLOBAL));
        *lowest = value < *lowest ? value : *lowest;
    }
}

static bool derive(struct cursor code, struct vm_layout *layout)
{
    uint32_t words[REACH + 1];
    int lowest = 0;
    *layout = luajit_layout(false);
    layout->jit.previous = JIT_PREVIOUS;
    layout->jit.saved_pc = JIT_SAVED_PC;
    layout->jit.saved_state = JIT_SAVED_STATE;
    layout->jit.results = JIT_RESULTS;
    for (; (size_t)(code.end - code.at) >= sizeof words; code.at += 4) {
        memcpy(words, code.at, sizeof words);
        examine(words, layout, &lowest);
    }
    note_activity(layout, lowest);
    return layout->jit.activity && layout->string.text;
}

#endif

/* How many opcodes agree from there on with ours, in their operands and their kind. */
static size_t count_alike(const uint8_t *theirs, size_t ours)
{
    const struct opcode_roles *known = luajit_roles();
    size_t count = 0;
    while (known->ir[ours + count] &&
           !((theirs[count] ^ (uint8_t)known->ir_modes[ours + count]) & JIT_IR_LASTING_MODES))
        count++;
    return count;
}

/* Builds have added and dropped an opcode here and there. After each, the two tables agree again. */
static void match_opcodes(struct file_search *search, uint8_t roles[UINT8_MAX + 1])
{
    enum { SIGN = 13 };
    const struct opcode_roles *known = luajit_roles();
    char sign[SIGN + 1] = "";
    uint8_t modes[2 * MAX_ROLES + 2] = {0};
    memcpy(sign, known->ir_modes + 1, SIGN - 1);
    uint64_t address = find_text(search, known->ir_modes[0], sign);
    search->latest.rest = NULL;
    if (!address || !object_read(search->file->object, address, modes, MAX_ROLES))
        return;
    for (size_t theirs = 0, ours = 0; known->ir[ours] && theirs < MAX_ROLES;) {
        size_t changed = count_alike(modes + theirs + 1, ours + 1),
               added = count_alike(modes + theirs + 1, ours), dropped = count_alike(modes + theirs, ours + 1);
        bool is_same = count_alike(modes + theirs, ours) || (changed >= added && changed >= dropped);
        if (is_same)
            roles[theirs++] = (uint8_t)known->ir[ours++];
        else if (added > dropped)
            roles[theirs++] = IR_ROLE_MATH;
        else
            ours++;
    }
}

void build_examine(struct file_search *search, struct vm_code *found)
{
    struct code_range range = found->file.interpreter = find_interpreter(search->code);
    if (!range.size)
        return;
    struct cursor code = section_bytes(search->code, range.start - search->code->address, range.size);
    if (code.failed || !derive(code, &found->layout))
        found->file.problem = "unknown build of LuaJIT";
    else if (found->layout.jit.traces)
        match_opcodes(search, found->ir_roles);
}
