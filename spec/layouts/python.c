/* Prints the layout of a CPython that has no table of offsets, and checks the constants against any. */
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>

#if PY_MINOR_VERSION == 8
#include <internal/pycore_pystate.h>
#else
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#include "bpf/runtime/python/layout.h"
#include "print.h"

/* The bits that a field takes of a string's state. */
#define STATE_BITS(field)                                                                                    \
    ({                                                                                                       \
        PyASCIIObject string_ = {0};                                                                         \
        unsigned bits_;                                                                                      \
        string_.state.field--;                                                                               \
        memcpy(&bits_, &string_.state, sizeof bits_);                                                        \
        bits_;                                                                                               \
    })

static void print_size(const char *name)
{
    REQUIRE(furthest <= PY_OBJECT_SIZE);
    print_number(name, (long long)furthest);
    furthest = 0;
}

static void print_state(void)
{
    FIELD("interpreters", _PyRuntimeState, interpreters.head, 8);
    FIELD("interpreter.next", PyInterpreterState, next, 8);
#if PY_MINOR_VERSION >= 11
    FIELD("interpreter.states", PyInterpreterState, threads.head, 8);
#else
    FIELD("interpreter.states", PyInterpreterState, tstate_head, 8);
#endif
    FIELD("interpreter.id", PyInterpreterState, id, 8);
    furthest = 0;
    FIELD("state.next", PyThreadState, next, 8);
    FIELD("state.interpreter", PyThreadState, interp, 8);
    FIELD("state.thread", PyThreadState, thread_id, 8);
#if PY_MINOR_VERSION >= 13
    FIELD("state.frame", PyThreadState, current_frame, 8);
#elif PY_MINOR_VERSION <= 10
    FIELD("state.frame", PyThreadState, frame, 8);
#endif
#if PY_MINOR_VERSION >= 10 && PY_MINOR_VERSION <= 12
    FIELD("state.c_frame", PyThreadState, cframe, 8);
#endif
    print_size("state.size");
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    FIELD("c_frame.frame", _PyCFrame, current_frame, 8);
    FIELD("c_frame.previous", _PyCFrame, previous, 8);
    REQUIRE(offsetof(_PyCFrame, current_frame) < offsetof(_PyCFrame, previous));
#endif
}

static void print_frame(void)
{
#if PY_MINOR_VERSION <= 10
    FIELD("frame.previous", PyFrameObject, f_back, 8);
    FIELD("frame.code", PyFrameObject, f_code, 8);
    FIELD("frame.pc", PyFrameObject, f_lasti, 4);
#else
    FIELD("frame.previous", _PyInterpreterFrame, previous, 8);
#if PY_MINOR_VERSION <= 12
    FIELD("frame.code", _PyInterpreterFrame, f_code, 8);
    FIELD("frame.pc", _PyInterpreterFrame, prev_instr, 8);
#else
    FIELD("frame.code", _PyInterpreterFrame, f_executable, 8);
    FIELD("frame.pc", _PyInterpreterFrame, instr_ptr, 8);
#endif
#if PY_MINOR_VERSION == 11
    FIELD("frame.mark", _PyInterpreterFrame, is_entry, 1);
#else
    FIELD("frame.mark", _PyInterpreterFrame, owner, 1);
    REQUIRE(FRAME_OWNED_BY_FRAME_OBJECT + 1 == PY_FIRST_SHIM_OWNER);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    FIELD("frame.copy", _PyInterpreterFrame, tlbc_index, 4);
#endif
    furthest = offsetof(_PyInterpreterFrame, localsplus);
#endif
    print_size("frame.size");
}

static void print_code(void)
{
    FIELD("code.first_line", PyCodeObject, co_firstlineno, 4);
    FIELD("code.file", PyCodeObject, co_filename, 8);
#if PY_MINOR_VERSION >= 11
    FIELD("code.name", PyCodeObject, co_qualname, 8);
    print_number("code.bytecode", offsetof(PyCodeObject, co_code_adaptive));
#else
    FIELD("code.name", PyCodeObject, co_name, 8);
#endif
#if PY_MINOR_VERSION >= 10
    FIELD("code.lines", PyCodeObject, co_linetable, 8);
#else
    FIELD("code.lines", PyCodeObject, co_lnotab, 8);
#endif
    REQUIRE(furthest / 8 - offsetof(PyCodeObject, co_firstlineno) / 8 <= PY_SHAPE_WORDS);
#if PY_MINOR_VERSION >= 12
    REQUIRE(offsetof(PyCodeObject, co_version) > offsetof(PyCodeObject, co_firstlineno) &&
            offsetof(PyCodeObject, co_version) < furthest);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    FIELD("code.copies", PyCodeObject, co_tlbc, 8);
    REQUIRE(offsetof(_PyCodeArray, entries) == PY_FIRST_COPY);
#endif
    print_size("code.size");
}

static void print_texts(void)
{
    int shift = __builtin_ctz(STATE_BITS(kind));
    FIELD("string.length", PyASCIIObject, length, 8);
    FIELD("string.state", PyASCIIObject, state, 4);
    print_number("string.ascii", sizeof(PyASCIIObject));
    print_number("string.compact", sizeof(PyCompactUnicodeObject));
    print_number("string.state_shift", shift);
    REQUIRE(STATE_BITS(kind) >> shift == PY_WIDTH_BITS && STATE_BITS(compact) >> shift == PY_IS_COMPACT);
    REQUIRE(STATE_BITS(ascii) >> shift == PY_IS_ASCII);
    FIELD("length", PyVarObject, ob_size, 8);
    FIELD("bytes", PyBytesObject, ob_sval, 1);
    REQUIRE(offsetof(PyObject, ob_type) + 8 == offsetof(PyVarObject, ob_size));
    REQUIRE(offsetof(PyTypeObject, tp_name) - 8 == offsetof(PyVarObject, ob_size));
}

int main(void)
{
    printf("version is python3%d\n", PY_MINOR_VERSION);
    group = "python";
    print_state();
    print_frame();
    print_code();
    print_texts();
    print_number("family", PY_MINOR_VERSION >= 12   ? PY_SHIMS
                           : PY_MINOR_VERSION == 11 ? PY_ENTRY_FLAGS
                                                    : PY_ONE_FRAME_A_CALL);
    print_number("line_format", PY_MINOR_VERSION >= 11   ? PY_LOCATIONS
                                : PY_MINOR_VERSION == 10 ? PY_LINE_RANGES
                                                         : PY_LINE_STEPS);
    print_number("has_versions", PY_MINOR_VERSION >= 12);
    return 0;
}
