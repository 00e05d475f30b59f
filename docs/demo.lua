-- What `make demo` runs: prof docs/demo.lua REPORT FOLDER...
-- Profiles luacheck as it lints the folders, prints the heaviest functions of each kind, and writes a report.

local cli = require "prof.cli"
local prof = require "prof"
local recording = require "prof.recording"

local parser = cli.parser("docs/demo.lua", "Profile luacheck as it lints some folders.")
parser:argument("report", "The file to write.")
parser:argument("folder", "Of Lua files."):args "+"
local args = parser:parse()

---@param profile prof.Profile
---@param kind string
---@param label string
---@param rows integer
local function print_heaviest(profile, kind, label, rows)
  local by_leaf = prof.aggregate {
    key = function(stack)
      local leaf = stack[#stack]
      if leaf and leaf.kind == kind then
        local place = kind == "lua" and leaf.file and leaf.file:match "[^/]*$" .. ":" .. leaf.start_line
        return ("%-32s %s"):format(leaf.name, place or leaf.module or "")
      end
    end,
  }
  for name, weight in prof.aggregate.top(by_leaf(profile), rows) do
    local row = ("%5.1f%%  %4.0f ms  %-6s  %s"):format(
      100 * weight / profile:total(),
      weight / 1e6,
      label,
      name
    )
    print((row:gsub(" +$", "")))
  end
end

cli.check(prof.format.check(args.report))
local command = { "luacheck", "-qqq", "--no-color", table.unpack(args.folder) }
print("Profiling " .. table.concat(command, " "))
local profile, why_not, errno = prof.record { command = command }
cli.check(
  profile,
  errno == prof.system.errno.ENOENT and "luacheck is missing: 'make deps demo' installs it" or why_not
)
print(("\n%6s  %7s  %-6s  %-32s %s"):format("self%", "self", "kind", "function", "in"))
print_heaviest(profile, "lua", "Lua", 7)
print_heaviest(profile, "native", "C", 4)
print_heaviest(profile, "kernel", "kernel", 3)
print()
recording.finish({ output = { args.report } }, profile)
print("Open the report in a browser: file://" .. args.report)
