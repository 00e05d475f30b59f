#include "runtime/luajit/compiled.h"

#include <stdio.h>

#include "runtime/luajit/tail_calls.h"
#include "runtime/luajit/traces.h"

#define LEAVING_SIZE (UW_CALL_PUSH ? 12 : 8) /* of an addition to the stack pointer, and a jump */

/* The address in the trace that the sample's time was spent at; 0 if there is none. */
static uint64_t find_address(const struct weaving *weaving, const struct vm *vm)
{
    const struct native_stack *native = &weaving->native;
    for (size_t i = 0; i + 1 < native->count; i++) {
        const struct image *image = native->frames[i].origin;
        if (image && image->kind == IMAGE_GENERATED && native->addresses[i + 1] == vm->place.interpreter)
            return native->addresses[i];
    }
    return 0;
}

/* An interrupt comes once a slow instruction is done, and so shows the next. */
static uint32_t offset_before(const struct trace *trace, uint64_t address)
{
    uint32_t offset = (uint32_t)(address - trace->code);
    return !offset ? 0 : (offset == trace->loop ? trace->size : offset) - 1;
}

/* `may_have_moved` is set if the real frame is changing there. */
static struct origin find_origin(const struct tracing *tracing, uint32_t offset, bool *may_have_moved)
{
    struct trace *trace = tracing->trace;
    const struct piece *piece = trace->pieces.items;
    while (piece->end <= offset && piece + 1 < trace->pieces.items + trace->pieces.count)
        piece++;
    struct origin origin = {.at.call = NO_CALL}, idle = origin;
    for (size_t step = piece->first, stretch = 0; step <= piece->last; step++) {
        while (stretch_end(trace, stretch) <= step)
            stretch++;
        if (!trace->stretches.items[stretch].is_resolved)
            origins_resolve(tracing, stretch);
        const struct ir_step *it = &trace->steps.items[step];
        origin_widen(trace, it->has_code ? &origin : &idle, it->origin);
        /* A load that has become an instruction's operand takes its time there. */
        const uint16_t operands[] = {it->operand, it->other_operand};
        for (size_t i = 0; it->has_code && i < ARRAY_LENGTH(operands); i++) {
            const struct ir_step *load = operands[i] < step ? &trace->steps.items[operands[i]] : NULL;
            if (load && !load->has_code && (load->role == IR_ROLE_LOAD || load->role == IR_ROLE_C_LOAD))
                origin_widen(trace, &origin, load->origin);
        }
        for (size_t i = trace->stretches.items[stretch].first_step; i < stretch_end(trace, stretch); i++)
            *may_have_moved |= trace->steps.items[i].role == IR_ROLE_RETURN;
    }
    return origin.functions ? origin : idle;
}

/* Leaf first. Returns how many there are. */
static size_t list_frames(const struct tracing *tracing, struct origin origin, struct vm_entry *entries)
{
    const struct trace *trace = tracing->trace;
    size_t count = 0;
    bool is_vague = false;
    for (struct position at = origin.at; at.call != NO_CALL;) {
        const struct inlined_call *call = &trace->calls.items[at.call];
        entries[count] = trace->functions.items[call->function].entry;
        entries[count++].pc = is_vague ? VM_NO_PC : at.pc;
        is_vague = origin.vague >> call->depth & 1;
        at = (struct position){call->caller, call->pc};
        const struct vm_entry *builtin =
            at.call == NO_CALL ? NULL : inlined_go_between(trace, inlined_site_name(tracing, at).text);
        if (builtin)
            entries[count++] = *builtin;
    }
    return count;
}

/* With its line, if that name is taken. */
static void name_function(const struct tracing *tracing, uint8_t function, const char *taken, char *text,
                          size_t size)
{
    const struct trace *trace = tracing->trace;
    const struct prototype *prototype = inlined_prototype(tracing, function);
    const char *name = prototype ? prototype->name : NULL;
    for (size_t i = 0; !name && i < trace->bindings.count; i++)
        name = trace->bindings.items[i].function == function ? trace->bindings.items[i].name : NULL;
    if (name && !strstr(taken, name))
        snprintf(text, size, "%s", name);
    else
        snprintf(text, size, "%s:%u",
                 name        ? name
                 : prototype ? basename(prototype->chunk)
                             : "?",
                 prototype ? prototype->first_line : 0);
}

static void describe_sharing(const struct tracing *tracing, struct origin origin, struct chain_note *note)
{
    uint64_t own = origin_at(tracing->trace, origin.at).functions;
    size_t length = 0;
    note->is_sharing = true;
    note->has_caller = origin.functions & own;
    for (uint8_t i = 0; i < MAX_INLINED; i++) {
        char name[64];
        if (!((origin.functions & ~own) >> i & 1))
            continue;
        name_function(tracing, i, note->text, name, sizeof name);
        bool fits = length + strlen(name) + sizeof ", , ..." < sizeof note->text;
        length += (size_t)snprintf(note->text + length, sizeof note->text - length, "%s%s",
                                   length ? ", " : "", fits ? name : "...");
        if (!fits)
            break;
    }
}

static struct store_frame label_of(const struct tracing *tracing, struct weaving *weaving)
{
    const struct trace *trace = tracing->trace;
    const struct prototype *prototype =
        trace->start.call == NO_CALL
            ? NULL
            : inlined_prototype(tracing, trace->calls.items[trace->start.call].function);
    char text[MAX_VM_TEXT];
    snprintf(text, sizeof text, "%u (%.200s:%u)", trace->number, prototype ? basename(prototype->chunk) : "?",
             prototype ? prototype_line(prototype, trace->start.pc) : 0);
    return weave_function(weaving, text, "", 0, 0);
}

static bool may_tail_call(const struct tracing *tracing, const struct vm_entry *function)
{
    bool is_new;
    const struct prototype *prototype =
        cache_prototype(tracing->vm->state, tracing->memory, function, &is_new);
    return prototype && tail_calls_next(prototype, 0);
}

static size_t give_up(const struct vm_entry *running, struct vm_entry *entries, struct chain_note *note)
{
    *note = (struct chain_note){.text = "trace gone before it was read"};
    entries[0] = (struct vm_entry){.kind = VM_NOTE};
    entries[1] = *running;
    return 2;
}

/* Whether code that is in no trace is still there, as the stubs are by which traces leave. */
static bool is_stub(struct vm_memory *memory, uint64_t address)
{
    uint8_t byte;
    return vm_memory_read(memory, &byte, 1, address);
}

/* Fills what takes the place of the running function's entry, and returns how many entries that is. */
static size_t inline_frames(const struct tracing *tracing, uint64_t address, const struct vm_entry *running,
                            struct vm_entry *entries, struct chain_note *note)
{
    bool may_have_moved = false;
    /* A trace that ends in a call gives the callee a real frame, and then only leaves. */
    const struct trace *trace = tracing->trace;
    uint16_t last = trace->stretches.items[trace->stretches.count - 1].start.call;
    if (!trace->loop && trace->code + trace->size - address <= LEAVING_SIZE && last != NO_CALL &&
        trace->calls.items[last].depth) {
        entries[0] = *running;
        return 1;
    }
    struct origin origin = find_origin(tracing, offset_before(tracing->trace, address), &may_have_moved);
    bool is_one = origin.is_shared && __builtin_popcountll(origin.functions) == 1;
    size_t first = (size_t)origin.is_shared + is_one,
           count = first + list_frames(tracing, origin, entries + first);
    if (origin.is_shared)
        entries[first - 1] = (struct vm_entry){.kind = VM_NOTE};
    if (is_one) {
        entries[0] = trace->functions.items[__builtin_ctzll(origin.functions)].entry;
        *note = (struct chain_note){.text = "its callers", .is_sharing = true};
    } else if (origin.is_shared) {
        describe_sharing(tracing, origin, note);
    }
    if (count == first) {
        entries[count++] = *running;
    } else if (entries[count - 1].body == running->body) {
        entries[count - 1].value = running->value;
    } else if (may_have_moved) {
        entries[0] = *running;
        return 1;
    } else if (!may_tail_call(tracing, running)) { /* so it was another trace that lay there */
        return give_up(running, entries, note);
    }
    return count;
}

void compiled_name(void *workspace, struct vm *vm, struct vm_section section, struct weaving *weaving)
{
    struct compiled_workspace *work = workspace;
    const struct vm_entry *entries = (const struct vm_entry *)section.words;
    size_t count = section.count * 8 / sizeof *entries;
    struct chain_note note = {0};
    uint64_t address = count > RUNNING && entries[0].flags & VM_IN_TRACE && entries[1].kind == VM_COROUTINE &&
                               entries[RUNNING].kind == VM_LUA &&
                               count + 2UL * (MAX_INLINED_DEPTH + 1) < VM_MAX_ENTRIES
                           ? find_address(weaving, vm)
                           : 0;
    if (address) {
        struct vm_memory *memory = common_turn_to(&work->common, vm);
        struct tracing tracing = {NULL, vm, memory, cache_instance(vm, entries[1].value)};
        if (tracing.modules)
            modules_survey(tracing.modules, memory);
        tracing.trace = traces_find(tracing, entries, address);
        struct vm_entry *added = work->entries + RUNNING;
        size_t added_count = 0;
        if (tracing.trace) {
            added_count = inline_frames(&tracing, address, &entries[RUNNING], added, &note);
            weaving->labels.unit = label_of(&tracing, weaving);
        } else if (!is_stub(memory, address)) {
            added_count = give_up(&entries[RUNNING], added, &note);
        } else {
            added[added_count++] = entries[RUNNING];
        }
        memcpy(work->entries, entries, RUNNING * sizeof *entries);
        memcpy(added + added_count, entries + RUNNING + 1, (count - RUNNING - 1) * sizeof *entries);
        section = (struct vm_section){(const __u64 *)work->entries,
                                      (count - 1 + added_count) * sizeof *entries / 8};
    }
    common_name_with(&work->common, vm, section, &note, weaving);
}
