/* PUC-Rio Lua. */
#include "preload/channel.h"
#include "runtime/lua/details.h"
#include "runtime/lua/heap.h"
#include "runtime/lua/layouts.h"
#include "runtime/lua_common/common.h"

#define VM_IS_JIT 0
#include "runtime/lua_common/user_walk.h"

#include "bpf/runtime/lua/walk.h"

#define SMALLEST_INTERPRETER 3000

const struct dialect puc_dialect = {walk_thread,      vm_identify,  vm_read_closure, puc_read_details,
                                    puc_table_layout, puc_bytecode, puc_look_up,     NULL};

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
    struct vm_code found = {
        {.interpreter = find_interpreter(search)}, &puc_dialect, .resume = find_user(search->code, sign)};
    if (!puc_find_layout(search, &found.layout))
        found.file.problem = "unknown version of Lua";
    /* Lua 5.2's own leaves by a tail call, so the function that has it run stands in. */
    if (found.layout.version == VM_LUA52 && found.resume.size)
        found.resume = find_user(search->code, found.resume.start);
    return vm_code_new(search, found);
}

static bool is_library(const char *name)
{
    return strncmp(name, "liblua", 6) == 0 && !strstr(name, "jit");
}

static struct vm_section walk(void *workspace, const struct vm_place *place,
                              const struct vm_settings *settings, const struct thread_view *thread)
{
    return common_walk(&puc_dialect, workspace, place, settings, thread);
}

static void introduce(const struct vm *vm, struct channel_vm *introduced)
{
    (void)vm;
    introduced->walker = WALKER_LUA;
}

const struct runtime lua_runtime = {
    .frame_kind = "lua",
    .instance_label = "lua_vm",
    .workspace_size = sizeof(struct common_workspace),
    .detect = detect,
    .is_library = is_library,
    .free_file = vm_code_free,
    .attach = common_attach,
    .detach = common_detach,
    .walk = walk,
    .walk_late = common_walk_late,
    .list_coroutines = chain_list_coroutines,
    .name = common_name,
    .introduce = introduce,
    .heaps = &puc_heaps,
};
