/*
 * A trace is one path through several functions, compiled as one. LuaJIT notes where it is in them only at
 * snapshots, which it takes where the code may have to leave. What lies between two is worked out here:
 *
 *   trace.c      copies the trace: its IR as steps, and its snapshots as the starts of stretches
 *   inlined.c    keeps its functions, the names that lead to them, and the calls between them
 *   landmarks.c  finds the steps that each piece of machine code may come from
 *   paths.c      lays out the bytecode that may have run in a stretch
 *   origins.c    finds the bytecode that each step may come from
 */
#pragma once

#include "runtime/lua_common/cache.h"
#include "runtime/luajit/details.h"
#include "runtime/luajit/layouts.h"

#define MAX_INLINED 64
#define MAX_INLINED_DEPTH 24
#define NO_FUNCTION UINT8_MAX
#define NO_CALL UINT16_MAX

struct inlined {
    struct vm_entry entry; /* its value is 0 if the trace takes any closure of it */
    uint64_t code;
    uint32_t size;
    bool has_name;       /* a binding leads to it */
    bool is_returned_to; /* which explains it as well as a name would */
    bool is_computed;    /* the trace gets it from a variable, or by a key that varies */
};

enum builtin_work {
    WORK_BITS = 1,
    WORK_MATH = 2,
    WORK_OTHER = 4,
    WORK_C_CALL = 8,
    WORK_TEXT = 16,
    WORK_CHECK = 32,
    WORK_ANY = 63
};

/* A field, a global or an upvalue that the trace's functions may call. */
struct binding {
    char *name;
    uint8_t function;        /* NO_FUNCTION for one of LuaJIT's own, or of C */
    struct vm_entry builtin; /* then this is it */
    bool passes_on;          /* it calls its argument, as pcall does */
    uint8_t work;            /* what it can be compiled to */
};

/* One function in the trace's tree of calls. */
struct inlined_call {
    uint16_t caller; /* NO_CALL for the function that has the real frame */
    uint8_t function, depth;
    uint32_t pc; /* in the caller */
};

struct position {
    uint16_t call; /* NO_CALL if it is not known */
    uint32_t pc;
};

/* Where some code comes from. If from several functions, the position is the innermost that holds them all.
 */
struct origin {
    struct position at;
    uint64_t functions; /* a bit for each; none if nothing is known yet */
    uint32_t vague;     /* a bit for each depth at which the call may have been made from several places */
    bool is_shared;
};

/* An instruction of the IR. */
struct ir_step {
    char role; /* an enum ir_role */
    bool has_code, is_guard, is_float;
    bool doubles;   /* it adds a value to itself */
    uint8_t callee; /* the function that it checks for, or NO_FUNCTION */
    bool checks_builtin;
    uint16_t operand, other_operand; /* the steps whose results it works on; UINT16_MAX for a constant */
    char *key;                       /* NULL unless it is a constant string */
    double number;                   /* its constant; 0 for none */
    struct position target;          /* of a return */
    struct origin origin;
};

/* From one snapshot to the next. */
struct ir_stretch {
    uint16_t first_step;
    uint32_t code; /* its offset; 0 where snapshots do not tell */
    struct position start;
    bool is_resolved; /* its steps have their origins */
};

struct piece {
    uint32_t end;         /* an offset in the code */
    uint16_t first, last; /* steps */
};

struct trace {
    uint32_t number, size, loop; /* the last two are offsets in the code; no loop is 0 */
    uint64_t code;
    struct position start; /* its call is a function of its own */
    VECTOR(struct inlined) functions;
    VECTOR(struct binding) bindings;
    VECTOR(struct inlined_call) calls;
    struct table call_numbers;
    VECTOR(struct ir_step) steps;
    VECTOR(struct ir_stretch) stretches;
    VECTOR(struct piece) pieces;
    size_t bytes; /* that all this takes, roughly */
};

/* A trace, and the VM that it is read from. The memory has been turned to that. */
struct tracing {
    struct trace *trace;
    struct vm *vm;
    struct vm_memory *memory;
    struct modules *modules; /* may be NULL */
};

/* `header` holds the fields of the trace's object, and `running` the function of the frame that it runs in.
 */
struct trace *trace_read(struct tracing tracing, const uint8_t *header, const struct vm_entry *running);
/* Takes NULL too. */
void trace_free(struct trace *trace);

/* Each of these adds what is new, and returns NO_FUNCTION or NO_CALL if it cannot. */
uint8_t inlined_add_prototype(const struct tracing *tracing, uint64_t prototype);
/* If it is no Lua function, `builtin` gets it. */
uint8_t inlined_add_closure(const struct tracing *tracing, uint64_t closure, struct vm_entry *builtin);
uint16_t inlined_add_call(struct trace *trace, uint16_t caller, uint32_t pc, uint8_t function);
/* The call that an instruction at that address is in, when it is made from a position. */
struct position inlined_position(const struct tracing *tracing, struct position from, uint64_t address);
/* With no name, only a builtin that passes calls on is bound, under its own. */
void inlined_bind(const struct tracing *tracing, const char *name, uint8_t function, struct vm_entry builtin);
void inlined_bind_upvalues(const struct tracing *tracing);
/* Borrowed from the cache; NULL if it cannot be read. */
const struct prototype *inlined_prototype(const struct tracing *tracing, uint8_t function);
/* The name that an instruction calls by. */
struct call_name inlined_site_name(const struct tracing *tracing, struct position at);
/* The builtin that a name leads to, if that passes calls on; else NULL. */
const struct vm_entry *inlined_go_between(const struct trace *trace, const char *name);
/* Makes an origin cover another as well. */
void origin_widen(const struct trace *trace, struct origin *origin, struct origin other);
struct origin origin_at(const struct trace *trace, struct position at);

/* Fills in the pieces. */
bool landmarks_divide(struct trace *trace, const uint8_t *code);
/* Gives the steps of a stretch their origins. */
void origins_resolve(const struct tracing *tracing, size_t stretch);

/* The first step after a stretch. */
static inline size_t stretch_end(const struct trace *trace, size_t stretch)
{
    return stretch + 1 < trace->stretches.count ? trace->stretches.items[stretch + 1].first_step
                                                : trace->steps.count;
}
