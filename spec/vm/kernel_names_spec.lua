local prof = require "prof"
local support = require "spec.support"

describe("kernel names", function()
  -- Every guest mounts the source tree through this module.
  local function module_function()
    local address, name = support.must("grep -m1 ' [tT] p9_client_rpc' /proc/kallsyms"):match "(%x+) . (%S+)"
    return tonumber(address, 16) + 4, name
  end

  it("cover modules, from the kernel and from kallsyms alike", function()
    local address, name = module_function()
    for _, kernel in ipairs { true, "/proc/kallsyms" } do
      local symbolizer <close> = assert(prof.symbolizer { kernel = kernel })
      local frame = symbolizer:lookup(address)[1]
      assert.same({ name, "[9pnet]" }, { frame.name, frame.module })
    end
  end)

  it("are reported as hidden to a user who may not see them", function()
    local line = "echo %x | setpriv --reuid=65534 --regid=65534 --clear-groups %s symbolize --kernel"
    assert.matches("kernel symbols hidden", (support.must(line:format(module_function(), support.prof))))
  end)
end)
