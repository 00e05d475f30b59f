#include <string.h>

#include "input.h"

#include "symbolize/demangle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *symbol = strndup((const char *)data, size);
    struct readable_name name;
    demangle(symbol, &name);
    if (strlen(name.full) >= MAX_NAME_SIZE || strlen(name.brief) >= MAX_NAME_SIZE)
        abort();
    free(symbol);
    return 0;
}
