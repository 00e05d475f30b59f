-- How each kind of frame is named and drawn. A runtime's kind is one more entry here.

---How the frames of a kind are named and drawn. Some kinds are only drawn: a thread, a warning, an inlined frame.
---@class prof.Kind
---@field key string as in `frame.kind`
---@field label string for a legend
---@field from integer one end of its range of colours, as 0xRRGGBB
---@field to integer the other
---@field hue string? its colour, for a viewer that takes only names
---@field mark string? what follows its names in a folded stack
---@field is_script boolean? its functions' names are not unique, so they are shown as `name (file:line)`
---@field is_vm boolean? its frames are those of a language's VM
---@field nameless string? what a function is called whose caller has no name for it
---@field compilers string[]? patterns of the programs and libraries that compile it, and write no map of their code
---@field sources string[]? patterns of the files by which it is told in a folded stack
---@field library string[]? patterns of the files of its standard library
---@field frame_type string? its name in OpenTelemetry, if that is not its key

---@type prof.Kind[]
-- stylua: ignore
return {
  { key = "native", label = "native", from = 0xf4905c, to = 0xfbc56a, hue = "yellow" },
  { key = "inlined", label = "inlined", from = 0xf7d9a0, to = 0xf9e8b4 },
  { key = "lua", label = "Lua", from = 0x7fb0f2, to = 0xa9d2fa, hue = "blue", is_script = true,
    is_vm = true, nameless = "function", sources = { "%.lua$", '^%[string "' }, compilers = { "luajit" } },
  { key = "python", label = "Python", from = 0x62c6cf, to = 0xa3e3e0, hue = "lightblue", is_script = true,
    is_vm = true, frame_type = "cpython", sources = { "%.py$" }, compilers = { "python" },
    library = { "/lib/python3[%d.t]*/[%w_/]+%.py$", "^<frozen " } },
  { key = "java", label = "Java", from = 0xec9bc6, to = 0xf6c3de, hue = "magenta", is_vm = true, frame_type = "jvm",
    library = { "^javax?/", "^jdk/", "^sun/", "^com/sun/" } },
  { key = "javascript", label = "JavaScript", from = 0xcfcb4f, to = 0xe6e58a, hue = "orange", is_script = true,
    is_vm = true, frame_type = "v8js", library = { "^node:" } },
  { key = "jit", label = "JIT", from = 0x7fcb8c, to = 0xb2e09a, hue = "green", mark = "_[j]" },
  { key = "kernel", label = "kernel", from = 0xbb9cea, to = 0xdbbaf0, hue = "purple", mark = "_[k]" },
  { key = "unnamed", label = "unnamed", from = 0xd3b9a3, to = 0xe3d0bd },
  { key = "incomplete", label = "incomplete", from = 0xf2828f, to = 0xf2828f, hue = "red" },
  { key = "process", label = "thread", from = 0xc6ccd6, to = 0xc6ccd6 },
}
