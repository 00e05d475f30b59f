/* A whole ELF file: the exits of the functions at many places. Each must be a return instruction. */
#include "input.h"

#include "object/code/exits.h"
#include "object/code/flow.h"

#define PLACES 24

static void check_at(struct object *object, struct inferred *inferred, uint64_t address)
{
    struct exits exits;
    uint64_t start = address - address % 16;
    exits_find(&exits, object, inferred, address, start, address & 16 ? start : address + 64);
    for (size_t i = 0; i < exits.returns.count; i++) {
        uint8_t code[16];
        struct flow flow;
        size_t size = object_read(object, exits.returns.items[i], code, sizeof code);
        if (!(flow_decode(code, size, 0, &flow) && flow.kind == FLOW_RETURN))
            abort();
    }
    exits_free(&exits);
    exits_follows_call(object, inferred, address);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct object *object = object_from_fd(input_file(data, size), -1, "input", NULL);
    if (!object)
        return 0;
    struct inferred inferred = {0};
    for (uint64_t i = 0; i < PLACES; i++)
        check_at(object, &inferred, object->plt.address + i * 16);
    inferred_free(&inferred);
    address_list callers = {0};
    exits_find_callers(object, object->plt.address + 16, 4, &callers);
    free(callers.items);
    object_unref(object);
    return 0;
}
