/* python_layout FILE prints the layout that is found for a file's CPython. */
#include <stdio.h>
#include <stdlib.h>

#include "runtime/python/build.h"

#define PRINT(field) printf(#field " %u\n", (unsigned)layout->field)

static void print_layout(const struct py_layout *layout)
{
    PRINT(interpreters);
    PRINT(interpreter.next);
    PRINT(interpreter.states);
    PRINT(interpreter.id);
    PRINT(state.next);
    PRINT(state.interpreter);
    PRINT(state.thread);
    PRINT(state.frame);
    PRINT(state.c_frame);
    PRINT(state.size);
    PRINT(c_frame.frame);
    PRINT(c_frame.previous);
    PRINT(frame.previous);
    PRINT(frame.code);
    PRINT(frame.pc);
    PRINT(frame.mark);
    PRINT(frame.copy);
    PRINT(frame.size);
    PRINT(code.first_line);
    PRINT(code.file);
    PRINT(code.name);
    PRINT(code.lines);
    PRINT(code.bytecode);
    PRINT(code.copies);
    PRINT(code.size);
    PRINT(string.length);
    PRINT(string.state);
    PRINT(string.ascii);
    PRINT(string.compact);
    PRINT(string.state_shift);
    PRINT(length);
    PRINT(bytes);
    PRINT(family);
    PRINT(line_format);
    PRINT(has_versions);
}

int main(int count, char **words)
{
    struct error error;
    struct object *object = object_open(words[count - 1], &error);
    if (!object)
        return 2;
    struct file_search search = {.file = sections_open(object)};
    struct py_build *build = (struct py_build *)py_detect(&search);
    int status = !build || build->file.problem;
    if (!status)
        print_layout(&build->settings.layout);
    free(build);
    sections_close(search.file);
    object_unref(object);
    return status;
}
