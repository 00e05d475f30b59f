local programs = require "spec.support.python_programs"
local python = require "spec.support.python"
local sampling = require "spec.support.sampling"

describe("a real Python program", function()
  for _, program in ipairs(programs.list) do
    it("is whole and named, and has py-spy's hottest functions: " .. program.name, function()
      local profile, shared, both = programs.attached(program, "bpf", 6)
      local whole, named = programs.quality(profile)
      assert(whole >= 0.98 and named >= 0.98, ("%.3f whole, %.3f named"):format(whole, named))
      assert(shared >= 5, both)
    end)
  end

  for _, backend in ipairs { "bpf", "ptrace" } do
    it("has greenlets, and LuaJIT's frames among Python's, on the " .. backend .. " back end", function()
      local profile =
        sampling.record(backend, { command = { programs.BIN .. "python", python.fixture "green", "1" } })
      sampling.expect_most(
        profile,
        ";alone;.*;spin;",
        "[gG]reenlet[^;]*;alone;[^%u]*sort[^;]*;alone%.<locals>%.<lambda>;spin;"
      )
      sampling.expect_most(profile, ";with_lua;.*;spin;", ";with_lua;.*;middle;.*;spin;")
    end)
  end
end)
