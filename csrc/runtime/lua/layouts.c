#include "runtime/lua/layouts.h"

#include "runtime/lua/generated/lua51.h"
#include "runtime/lua/generated/lua52.h"
#include "runtime/lua/generated/lua520.h"
#include "runtime/lua/generated/lua53.h"
#include "runtime/lua/generated/lua530.h"
#include "runtime/lua/generated/lua531.h"
#include "runtime/lua/generated/lua532.h"
#include "runtime/lua/generated/lua54.h"
#include "runtime/lua/generated/lua540.h"
#include "runtime/lua/generated/lua541.h"
#include "runtime/lua/generated/lua542.h"
#include "runtime/lua/generated/lua55.h"
#include "runtime/lua/generated/redis.h"

#define MAX_VARIANTS 2
#define VARIANT(name)                                                                                        \
    {                                                                                                        \
        &tables_##name, &heap_##name                                                                         \
    }
#define RELEASE(name)                                                                                        \
    &layout_##name, &bytecode_##name,                                                                        \
    {                                                                                                        \
        VARIANT(name)                                                                                        \
    }

/* The first whose text is in the file is the one. A linker may have dropped the line that names the release.
 */
static const struct release {
    char first;
    const char *rest;
    const struct vm_layout *layout;
    const struct bytecode *bytecode;
    struct {
        const struct table_layout *tables;
        const struct heap_layout *heap;
    } variants[MAX_VARIANTS];
} releases[] = {
    {'g', "lobal '%s' already defined", RELEASE(lua55)},
    {'L', "ua 5.4.0 ", RELEASE(lua540)},
    {'L', "ua 5.4.1 ", RELEASE(lua541)},
    {'L', "ua 5.4.2 ", RELEASE(lua542)},
    {'\'', "for' step is zero", RELEASE(lua54)},
    {'L', "ua 5.3.0 ", RELEASE(lua530)},
    {'L', "ua 5.3.1 ", RELEASE(lua531)},
    {'L', "ua 5.3.2 ", RELEASE(lua532)},
    {'L', "ua 5.3.3 ", RELEASE(lua532)},
    {'a', "ttempt to perform 'n%%0'", RELEASE(lua53)},
    {'n', "o visible label", &layout_lua52, &bytecode_lua52, {VARIANT(lua52), VARIANT(lua520)}},
    {'\'',
     "for' initial value must be a number",
     &layout_lua51,
     &bytecode_lua51,
     {VARIANT(lua51), VARIANT(redis)}},
};

bool puc_find_layout(struct file_search *search, struct vm_layout *layout)
{
    for (size_t i = 0; i < ARRAY_LENGTH(releases); i++) {
        if (find_text(search, releases[i].first, releases[i].rest)) {
            *layout = *releases[i].layout;
            layout->release = (__u8)i;
            return true;
        }
    }
    return false;
}

const struct table_layout *puc_table_layout(const struct vm_layout *layout, unsigned variant)
{
    return variant < MAX_VARIANTS ? releases[layout->release].variants[variant].tables : NULL;
}

const struct heap_layout *puc_heap_layout(const struct vm_layout *layout, unsigned variant)
{
    return variant < MAX_VARIANTS ? releases[layout->release].variants[variant].heap : NULL;
}

const struct bytecode *puc_bytecode(const struct vm_layout *layout)
{
    return releases[layout->release].bytecode;
}

struct vm_layout puc_latest_layout(enum vm_version version)
{
    struct vm_layout layout = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(releases); i++) {
        if (releases[i].layout->version == version) {
            layout = *releases[i].layout;
            layout.release = (__u8)i;
        }
    }
    return layout;
}
