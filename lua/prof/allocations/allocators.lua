-- The functions by which programs take and give back memory, and what their arguments mean.

local allocators = {}

---The numbers are positions among the arguments.
---@class prof.Allocator
---@field size integer? nil if no argument tells it
---@field count integer? which multiplies the size
---@field old integer? the block that the new one replaces
---@field heap integer? one that can be destroyed with all of its blocks
---@field by_pointer boolean? it returns an int, and the address in memory
---@field is_mapping boolean? of pages, which count only if they are anonymous and writable
---@field in_place boolean? it returns the size that the old block now has

---@type table<string, prof.Allocator>
allocators.takes = {}
---What the first argument is, of the functions that give memory back: a "block", a "heap" or "pages".
---@type table<string, string>
allocators.frees = {}

-- Of several names for one function the earliest is used, so the plainest come first.
local taking, freeing = {}, {}

---Defines each name that a pattern such as "{,je_}malloc" stands for.
---@param pattern string
---@param meaning prof.Allocator|string
local function define(pattern, meaning)
  local before, choices, after = pattern:match "^(.-){(.-)}(.*)$"
  for choice in (choices and choices .. "," or ""):gmatch "(.-)," do
    define(before .. choice .. after, meaning)
  end
  if choices then
    return
  elseif type(meaning) == "string" then
    allocators.frees[pattern], freeing[#freeing + 1] = meaning, pattern
  else
    allocators.takes[pattern], taking[#taking + 1] =
      meaning, --[[@as prof.Allocator]]
      pattern
  end
end

local ONE, MANY = { size = 1 }, { count = 1, size = 2 }
local AGAIN, MANY_AGAIN = { old = 1, size = 2 }, { old = 1, count = 2, size = 3 }

-- C's, under the prefixes of jemalloc, Rust's jemalloc, tcmalloc and mimalloc too.
local C = "{,je_,_rjem_,tc_,mi_}"
define(C .. "{malloc,valloc,pvalloc}", ONE)
define(C .. "calloc", MANY)
define(C .. "{realloc,reallocf}", AGAIN)
define(C .. "{aligned_alloc,memalign}", { size = 2 })
define(C .. "{free,cfree,free_sized,free_aligned_sized}", "block")

define("{,je_,_rjem_}mallocx", ONE)
define("{,je_,_rjem_}rallocx", AGAIN)
define("{,je_,_rjem_}xallocx", { old = 1, size = 2, in_place = true })
define("{,je_,_rjem_}{dallocx,sdallocx}", "block")

define("tc_{new,newarray}{,_aligned}{,_nothrow}", ONE)
define("tc_malloc_skip_new_handler", ONE)
define("tc_{delete,deletearray}{,_sized}{,_aligned}{,_nothrow}", "block")

define("mi_{malloc,zalloc}{,_small,_aligned,_aligned_at}", ONE)
define("mi_{calloc,mallocn}{,_aligned,_aligned_at}", MANY)
define("mi_{realloc,rezalloc}{,_aligned,_aligned_at}", AGAIN)
define("mi_{recalloc,reallocn}{,_aligned,_aligned_at}", MANY_AGAIN)
define("mi_reallocarray", MANY_AGAIN)
define("mi_new{,_aligned}{,_nothrow}", ONE)
define("mi_new_n", MANY)
define("mi_new_realloc", AGAIN)
define("mi_new_reallocn", MANY_AGAIN)
define("mi_free_{size,aligned,size_aligned}", "block")
define("mi_heap_{malloc,zalloc,alloc_new}{,_small,_aligned,_aligned_at}", { heap = 1, size = 2 })
define("mi_heap_{calloc,mallocn,alloc_new_n}{,_aligned,_aligned_at}", { heap = 1, count = 2, size = 3 })
define("mi_heap_{realloc,reallocf,rezalloc}{,_aligned,_aligned_at}", { heap = 1, old = 2, size = 3 })
define("mi_heap_{reallocn,recalloc}{,_aligned,_aligned_at}", { heap = 1, old = 2, count = 3, size = 4 })
define("mi_{,heap_}{strdup,strndup,realpath}", {})
define("mi_heap_destroy", "heap")

define("lj_alloc_f", { old = 2, size = 4 })
define("mmap{,64}", { size = 2, is_mapping = true })
define("mremap", { old = 1, size = 3, is_mapping = true })
define("munmap", "pages")
local own_taking, own_freeing = taking, freeing

taking = {}
define(C .. "posix_memalign", { size = 3, by_pointer = true })
local by_pointer = taking

-- In the system's libraries the rest only call the functions above, so there they are left alone.
taking, freeing = {}, {}
define("reallocarray", MANY_AGAIN)
define("_Zn{w,a}m{,St11align_val_t}{,RKSt9nothrow_t}", ONE)
define("_Zd{l,a}Pv{,m}{,St11align_val_t}{,RKSt9nothrow_t}", "block")

local LOADERS = { "ld-linux-x86-64", "ld-linux-aarch64" } -- whose malloc is a stub
allocators.SYSTEM = { "libc", "libbsd", "libstdc++", "libc++", "libc++abi", table.unpack(LOADERS) }

---@param module string? that has the allocator
---@param with_frees boolean
---@return prof.Probe[] probes the first is for `malloc`
function allocators.probes(module, with_frees)
  local probes = {
    { name = "malloc", symbols = own_taking, except = LOADERS, returns = true },
    { name = "new", symbols = taking, except = allocators.SYSTEM, returns = true, optional = true },
    -- Adding its result, which is 0, has the address read once it is there.
    {
      name = "posix_memalign",
      symbols = by_pointer,
      returns = true,
      optional = true,
      capture = { block = "at(arg1 + u32(result))" },
    },
    with_frees and { name = "free", symbols = own_freeing, except = LOADERS, stack = false } or nil,
    with_frees
        and { name = "delete", symbols = freeing, except = allocators.SYSTEM, stack = false, optional = true }
      or nil,
  }
  for _, probe in ipairs(probes) do
    probe.module = module
  end
  return probes
end

---Whether a frame is an allocator's, and so says nothing of who asked.
---@param name string
---@return boolean
function allocators.is_allocator(name)
  return (
    allocators.takes[name]
    or allocators.takes[(name:match "^_*(.*)":gsub("^GI_+", ""):gsub("^libc_", ""))]
    or name:find "^operator new"
  ) ~= nil
end

local POOL = { { name = "[Python's own heap]", kind = "native" } }

---Pages that Python maps for itself serve all of its functions, and not the one that happened to need more.
---@param stack prof.Stack of a mapping
---@return prof.Stack? stack to book it to instead
function allocators.pool_of(stack)
  for at = #stack, 1, -1 do
    local frame = stack[at]
    if frame.module ~= "preload.so" and not (frame.module or ""):find "^libc[.-]" then
      return (frame.kind == "python" or (frame.module or ""):find "^l?i?b?python%d") and POOL or nil
    end
  end
end

return allocators
