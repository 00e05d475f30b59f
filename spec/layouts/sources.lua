-- The sources that layouts are generated from: a suite of Debian, a source package, and the folder of its headers.
-- Those of one version must agree, but for the tables and the heap of a `variant`. One that `is_old` counts only with
-- 32-bit references.
return {
  { "bookworm", "lua5.1", "src" },
  { "bookworm", "redis", "deps/lua/src", variant = "redis" },
  { "bookworm", "lua5.2", "src" },
  { "bookworm", "lua5.3", "src" },
  { "bullseye", "lua5.4", "src" },
  { "bookworm", "lua5.4", "src" },
  { "trixie", "lua5.4", "src" },
  { "bookworm", "luajit", "src" },
  { "trixie", "luajit", "src" },
  { "bookworm", "tarantool", "third_party/luajit/src", is_old = true },
}
