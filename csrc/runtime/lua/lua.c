/* PUC-Rio Lua. */
#include "runtime/lua/details.h"
#include "runtime/lua/layouts.h"
#include "runtime/lua_common/common.h"

#define VM_IS_JIT 0
#include "runtime/lua_common/user_walk.h"

#include "bpf/runtime/lua/walk.h"

#define SMALLEST_INTERPRETER 3000

static const struct dialect dialect = {walk_thread,      vm_identify,      vm_read_closure,
                                       puc_read_details, puc_table_layout, puc_bytecode};

/* The first version whose text is there is the one. */
static const struct signature {
    enum vm_version version;
    char first;
    const char *rest, *problem;
} signatures[] = {
    {VM_NONE, '$', "LuaVersion: Lua 5.5", "Lua 5.5 is not supported"},
    {VM_LUA54, '\'', "for' step is zero", NULL},
    {VM_NONE, '$', "LuaVersion: Lua 5.3.0", "Lua 5.3.0 is not supported"},
    {VM_LUA53, 'a', "ttempt to perform 'n%%0'", NULL},
    {VM_NONE, 'n', "o visible label", "Lua 5.2 is not supported"},
    {VM_LUA51, '\'', "for' initial value must be a number", NULL},
};

/* Its check of a numeric loop is in the interpreter, or in a helper that only the interpreter calls. */
static struct code_range find_interpreter(struct file_search *search)
{
    uint64_t text = find_text(search, '\'', "for' step is zero");
    text = text ? text : find_text(search, '\'', "for' initial value must be a number");
    struct code_range function = text ? find_user(search->code, text) : (struct code_range){0, 0};
    for (int i = 0; i < 2 && function.size && function.size < SMALLEST_INTERPRETER; i++)
        function = find_caller(search->code, function);
    return function.size < SMALLEST_INTERPRETER ? (struct code_range){0, 0} : function;
}

static struct vm_file *detect(struct file_search *search)
{
    uint64_t sign = vm_code_sign(search);
    if (!sign || find_text(search, 'L', "uaJIT 2.1.") || find_text(search, 'L', "uaJIT 2.0."))
        return NULL;
    struct vm_code found = {{.interpreter = find_interpreter(search), .problem = "unknown version of Lua"},
                            &dialect,
                            .resume = find_user(search->code, sign)};
    for (const struct signature *it = signatures; it < signatures + ARRAY_LENGTH(signatures); it++) {
        if (find_text(search, it->first, it->rest)) {
            found.layout = puc_layout(it->version);
            found.file.problem = it->problem;
            break;
        }
    }
    found.has_byte_of_flags =
        found.layout && found.layout->version == VM_LUA53 &&
        (find_text(search, '$', "LuaVersion: Lua 5.3.1") || find_text(search, '$', "LuaVersion: Lua 5.3.2") ||
         find_text(search, '$', "LuaVersion: Lua 5.3.3"));
    return vm_code_new(search, found);
}

static struct vm_section walk(void *workspace, const struct vm_place *place,
                              const struct vm_settings *settings, const struct thread_view *thread)
{
    return common_walk(&dialect, workspace, place, settings, thread);
}

const struct runtime lua_runtime = {
    .frame_kind = "lua",
    .instance_label = "lua_vm",
    .workspace_size = sizeof(struct common_workspace),
    .detect = detect,
    .free_file = vm_code_free,
    .attach = common_attach,
    .detach = common_detach,
    .walk = walk,
    .walk_late = common_walk_late,
    .list_coroutines = chain_list_coroutines,
    .name = common_name,
};
