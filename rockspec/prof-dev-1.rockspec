rockspec_format = "3.0"
package = "prof"
version = "dev-1"

-- `luarocks make` builds the checkout that it is run in. `make rock` puts a real address here, and packs it.
source = { url = "git+file://." }

description = {
  summary = "A Linux profiler that you script in Lua",
  detailed = [[
    Perf counters, eBPF stack sampling without frame pointers, and symbolization as Lua objects.
    Policies, filters, aggregations and output formats are scripts; bundled ones make the prof command.
  ]],
  license = "MIT",
  labels = { "linux", "profiler" },
}

supported_platforms = { "linux" }

dependencies = { "lua ~> 5.4", "argparse", "lua-cjson", "lua-zlib" }

-- Also needed: clang for the BPF programs, and the headers of libcurl and libiberty, which each distribution keeps
-- elsewhere. The README lists the packages.
external_dependencies = {
  BPF = { header = "bpf/libbpf.h" },
  DEBUGINFOD = { header = "elfutils/debuginfod.h" },
  DWARF = { header = "dwarf.h" },
  ELF = { header = "libelf.h" },
  LZMA = { header = "lzma.h" },
  PFM = { header = "perfmon/pfmlib.h" },
  ZLIB = { header = "zlib.h" },
  ZYDIS = { header = "Zydis/Zydis.h" },
}

build = {
  type = "make",
  variables = {
    BUILD = "build/luarocks",
    CFLAGS = "$(CFLAGS)",
    LUA = "$(LUA)",
    LUA_INCDIR = "$(LUA_INCDIR)",
  },
  install_target = "install-rock",
  install_variables = {
    SCRIPTS_DIR = "$(SCRIPTS_DIR)",
    PREFIX = "$(PREFIX)",
    BINDIR = "$(BINDIR)",
    LIBDIR = "$(LIBDIR)",
    LUADIR = "$(LUADIR)",
  },
  copy_directories = { "docs" },
}
