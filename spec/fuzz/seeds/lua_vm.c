/* Writes, in the working folder, the stack and the heap of each version of Lua in the middle of some calls.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "../lua_vm.h"
#include "bpf/runtime/lua_common/vm.h"

#define HEAP_SIZE (1 << 20)

static const char script[] =
    "local snapshot, t = ..., {}\n"
    "function t.field(n) if n > 0 then t.field(n - 1) else snapshot() end end\n"
    "function t:method() local u = self.field; u(1) end\n"
    "function global() return t:method() end\n"
    "local function twice(n) if n % 3 == 0 then return n * 2 end t.n = n return n end\n"
    "for i = 1, jit and 300 or 0 do t.sum = twice(i) + select(2, pcall(twice, i + 1)) end\n"
    "local _ = setmetatable({}, { __index = function() global() end }).x";

static char *memory;
static size_t used;
static unsigned kind;

static void *allocate(void *unused, void *block, size_t old_size, size_t size)
{
    (void)unused;
    if (!size || (block && size <= old_size))
        return size ? block : NULL;
    char *next = memory + used;
    used += (size + 15) & ~15UL;
    return block ? memcpy(next, block, old_size) : next;
}

/* Their machine code lies outside the heap, so it is moved to the end. */
static void copy_traces(__u64 *words)
{
    enum { TAG = 9, SNAPSHOTS = 48, SIZE = 84, CODE = 88 };
    for (size_t at = STACK_SIZE, end = used; kind == KIND_LUAJIT && at + CODE < end; at += 16) {
        const __u8 *object = (const __u8 *)words + at;
        __u64 code = vm_word(object, CODE), size = vm_int(object, SIZE);
        if (object[TAG] != JIT_TRACE || vm_word(object, SNAPSHOTS) - (BASE + at) > HEAP_SIZE || !size ||
            size > 4096 || !(code >> 32) || code >> 47)
            continue;
        memcpy((char *)words + used, (const void *)code, size); /* NOLINT(performance-no-int-to-ptr) */
        words[(at + CODE) / 8] = BASE + used;
        used += (size + 15) & ~15UL;
    }
}

static int snapshot(void *state)
{
    static __u64 words[HEAP_SIZE / 8];
    const char *stack = __builtin_frame_address(0);
    memcpy(words, memory, used);
    memcpy(words + 2, stack, STACK_SIZE - 16);
    for (size_t i = 0; i < used / 8; i++) {
        __u64 offset = words[i] - (__u64)stack;
        words[i] = offset < 1 << 16 ? STACK + 16 + offset : words[i];
    }
    copy_traces(words);
    words[0] = kind;
    words[1] = (__u64)state;
    FILE *out = fopen((char[]){(char)('0' + kind), 0}, "w");
    return out && fwrite(words, 1, used, out) == used && fclose(out) == 0 ? 0 : -1;
}

/* A function of the library, whichever its version. Lua 5.1 does not look at the arguments that it lacks. */
#define LUA(name, ...) ((void *(*)(__VA_ARGS__))dlsym(library, name))

int main(void)
{
    static const char *const libraries[] = {[KIND_LUA51] = "liblua5.1.so.0",
                                            [KIND_LUA52] = "liblua5.2.so.0",
                                            [KIND_LUA53] = "liblua5.3.so.0",
                                            [KIND_LUA54] = "liblua5.4.so.0",
                                            [KIND_LUAJIT] = "libluajit-5.1.so.2"};
    memory = mmap((void *)BASE, HEAP_SIZE, PROT_READ | PROT_WRITE, /* NOLINT(performance-no-int-to-ptr) */
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    for (kind = KIND_LUA51; kind <= KIND_LUAJIT; kind++) {
        if (!libraries[kind])
            continue;
        void *library = dlopen(libraries[kind], RTLD_NOW);
        if (!library || memory == MAP_FAILED)
            return 1;
        used = STACK_SIZE;
        void *state = LUA("lua_newstate", __typeof__(&allocate), void *)(allocate, NULL);
        LUA("luaL_openlibs", void *)(state);
        LUA("luaL_loadstring", void *, const char *)(state, script);
        LUA("lua_pushcclosure", void *, __typeof__(&snapshot), int)(state, snapshot, 0);
        const char *call = dlsym(library, "lua_pcallk") ? "lua_pcallk" : "lua_pcall";
        LUA(call, void *, int, int, int, long, void *)(state, 1, 0, 0, 0, NULL);
    }
    return 0;
}
