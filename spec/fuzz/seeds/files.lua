-- Writes a first corpus for each target that parses a file, under the folder given.

local perf_data = require "spec.support.perf_data"
local support = require "spec.support"

local function seed(target, name)
  return ("%s/%s/seed-%s"):format(arg[1], target, name)
end

local SMALL = "-O2 -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro spec/fixtures/symbols/library.c"
for i, compiler in ipairs {
  "gcc -gdwarf-4",
  "gcc -gdwarf-5 -ffunction-sections -flto",
  "gcc -g -gz",
  "clang -gdwarf-5 -ffunction-sections",
  "clang -gdwarf-4 -gdwarf64 -ffunction-sections",
} do
  support.must(("%s %s -o %s"):format(compiler, SMALL, support.quote(seed("elf_names", i))))
end

-- With an index, without one, in .debug_frame, and with no tables at all.
for i, flags in ipairs {
  "-O2 spec/fuzz/seeds/expressions.s",
  "-O0 -Wl,--no-eh-frame-hdr",
  "-O2 -g1 -fno-asynchronous-unwind-tables",
  "-O0 -fno-asynchronous-unwind-tables -Wl,--no-ld-generated-unwind-info",
} do
  support.must(("gcc %s %s -Wl,-e,sizeless -o %s"):format(flags, SMALL, support.quote(seed("rules", i))))
  support.must { "cp", seed("rules", i), seed("exits", i) }
end

for i = 1, 4 do
  support.must { "objcopy", "-O", "binary", "-j", ".text", seed("rules", i), seed("frames", i) }
end
support.write(seed("frames", "x86"), "\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3")
support.write(seed("frames", "arm"), string.pack("<I4I4I4I4", 0xa9bf7bfd, 0xd63f0060, 0xa8c17bfd, 0xd65f03c0))

support.write(
  seed("maps", 1),
  "1000-9000 r-xp 00001000 08:01 12   /a b (deleted)\n2000-3000 rwxp 00000000 00:00 0 \n"
    .. "7f0000000000-7f0000002000 r-xp 00000000 00:00 0   [vdso]\n"
)
support.write(
  seed("kallsyms", 1),
  "ffffffff81000000 T a\nffffffff81000100 T _etext\nffffffffc0000000 t b\t[m]\n"
)
support.write(seed("jit_files", "map"), "1000 20 a\n0x1010 0x2000 b c\n")
local header = string.pack("<I4I4I4I4I8I8I8", 0x4a695444, 1, 40, 0, 0, 0, 0)
local load = string.pack("<I4I4I8I8I8I8I8I8z", 0, 58, 1, 0, 0, 0x1000, 32, 0, "a")
local move = string.pack("<I4I4I8I8I8I8I8I8I8", 1, 64, 2, 0, 0, 0x1000, 0x2000, 32, 0)
support.write(seed("jit_files", "dump"), header .. load .. move)
for i, symbol in ipairs {
  "_ZNSt6vectorIiSaIiEE9push_backERKi@plt",
  "_ZlsIiEvR1AT_",
  "_ZN4core3ptr28drop_in_place$LT$a..cold$GT$17h0123456789abcdefE",
  "_RNvMINvCs12_1a1bFG0_RL0_hEuEu1c",
} do
  support.write(seed("demangle", i), symbol)
end

-- One function with one inlined call: a header, its tables 64 bytes apart, and moduledata.
local BASE, parts = 0x1000, {}
for i, part in ipairs {
  string.pack("<I4BBBBI8I8I8", 0xfffffff1, 0, 0, 1, 8, 1, 1, 0)
    .. string.pack("<I8I8I8I8I8", 128, 144, 148, 192, 256),
  "",
  string.pack("c16I4z", "f\0g", 0, "a.go"),
  "\0\2\8\0\2\4\1\4\0",
  string.pack("<" .. ("I4"):rep(14), 0, 12, 8, 0, 0, 0, 0, 1, 1, 1, 3, 0, 1, 4 << 24)
    .. string.pack("<I4I4", 0, 0),
  string.pack("<" .. ("I4"):rep(9), 4, 0, 0, 0, 24, 0, 0, 2, 5),
} do
  parts[i] = string.pack(i == 1 and "c72" or i == 2 and "c56" or "c64", part)
end
local module = string.pack("<I8I8c160I8c136I8", BASE, BASE + 128, "", 0x400000, "", BASE + 320)
support.write(seed("go_table", 1), table.concat(parts) .. module)

support.must(
  "gcc -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro spec/fuzz/seeds/methods.c -o "
    .. seed("python_vm", "file")
)
support.must {
  "objcopy",
  "-O",
  "binary",
  "-j",
  ".data",
  seed("python_vm", "file"),
  seed("python_vm", "offsets"),
}
support.write(
  seed("python_vm", "source"),
  "class A:\n  @d\n  async def f(a, # (\n    b='\\''):\n    '''\nx'''\n    return lambda: 0\n"
)
for version = 0, 3 do
  support.write(seed("python_vm", version), string.char(version))
end

-- With call chains, and with a copy of the stack after each.
local registers = string.pack("<i8" .. ("i8"):rep(33), 2, ("\16"):rep(33):byte(1, 33))
for name, copy in pairs { chains = "", copies = registers .. string.pack("<s8i8", ("\0"):rep(64), 64) } do
  local fields = perf_data.FIELDS | (copy == "" and 0 or 3 << 12)
  local records = perf_data.example()
  records[1] = perf_data.record(9, 2, records[1]:sub(9) .. copy)
  records[2] = perf_data.mapping(25, 7, 0, 0x1000, 0, "[vdso]")
  local layout = string.pack("<I4i8I4BB", fields, (1 << 33) - 1, 0, 0, 1)
  support.write(seed("perf_data", name), layout:rep(2) .. table.concat(records))
end
