#include "runtime/hotspot/natives.h"

#include <fnmatch.h>

#include "object/elf/symbols.h"

/* A JDK keeps its symbols for its own crash reports. */
static const char *const collectors[] = {
    "_ZN10GangWorker4loopEv",     "_ZN10GangWorker3runEv",         "_ZN12WorkerThread3runEv",
    "_ZN12GCTaskThread3runEv",    "_ZN18ConcurrentGCThread3runEv", "_ZN??VM_*Collect*4doitEv",
    "_ZN??VM_ParallelGC*4doitEv", "_ZN??VM_G1Pause*4doitEv",       "_ZN??VM_[XZ]Operation4doitEv",
};

#define MAX_ROUTINES 4096

static void read_symbols(struct hs_build *build, struct object *object)
{
    struct sections *file = sections_open(object);
    struct symbols symbols;
    struct symbol symbol;
    symbols_load(&symbols, sections_find(file, ".symtab"));
    for (size_t i = 0; i < symbols.ranges.count; i++) {
        if (!symbols_get(&symbols, i, &symbol))
            continue;
        struct code_range range = {symbol.start, symbol.size};
        if (strcmp(symbol.name, "_ZN13CompileBroker20compiler_thread_loopEv") == 0)
            build->compiler = range;
        bool is_likely =
            strstr(symbol.name, "4doit") || strstr(symbol.name, "3run") || strstr(symbol.name, "4loop");
        for (size_t at = 0; is_likely && at < ARRAY_LENGTH(collectors); at++) {
            if (fnmatch(collectors[at], symbol.name, 0) == 0 && !vector_push(&build->collectors, range))
                break;
        }
    }
    bool is_of_thread;
    for (size_t cursor = 0;
         symbols_next_variable(sections_find(file, ".symtab"), &cursor, &symbol, &is_of_thread);) {
        if (strcmp(symbol.name, "_ZN12StubCodeDesc5_listE") == 0)
            build->routines = symbol.start;
    }
    symbols_free(&symbols);
    if (file)
        sections_close(file);
    build->has_symbols = true;
}

enum vm_state hs_mark_work(struct vm *vm, struct weaving *weaving)
{
    struct hs_build *build = (struct hs_build *)vm->file;
    if (!build->has_symbols)
        read_symbols(build, vm->image->rules.object);
    for (size_t at = weaving->native.count; at-- > 0;) {
        uint64_t address = weaving->native.frames[at].address;
        bool is_compiler = range_has(build->compiler, address);
        if (weave_is_in(weaving, at, vm) && (is_compiler || any_range_has(&build->collectors, address))) {
            weave_add(weaving, at + 1,
                      weave_function(weaving, is_compiler ? "[compiler]" : "[garbage collector]", "", 0, 0));
            return is_compiler ? STATE_COMPILER : STATE_COLLECTOR;
        }
    }
    return STATE_NONE;
}

/* The VM adds to the front of its list, and frees none. */
static void read_routines(struct hs_vm *own, struct hs_reader *reader, uint64_t list)
{
    uint64_t first = hs_read_number(reader, list, 8);
    struct {
        uint64_t next, group;
        struct hs_routine routine;
    } link = {.next = first};
    if (first == own->first_routine)
        return;
    own->first_routine = first;
    own->routines.count = 0;
    while (link.next && own->routines.count < MAX_ROUTINES &&
           !hs_read(&reader->walk, &link, sizeof link, link.next) &&
           vector_push(&own->routines, link.routine)) {
    }
}

uint64_t hs_routine_name(struct vm *vm, struct hs_reader *reader, uint64_t address)
{
    struct hs_build *build = (struct hs_build *)vm->file;
    struct hs_vm *own = vm->state;
    if (!build->has_symbols)
        read_symbols(build, vm->image->rules.object);
    if (build->routines)
        read_routines(own, reader, build->routines + vm->bias);
    for (size_t i = 0; i < own->routines.count; i++) {
        if (address >= own->routines.items[i].start && address < own->routines.items[i].end)
            return own->routines.items[i].name;
    }
    return 0;
}
