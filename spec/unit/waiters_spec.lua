local prof = require "prof"

local function native(name, fields)
  fields = fields or {}
  fields.name, fields.kind = name, fields.kind or "native"
  return fields
end

describe("the function that waited", function()
  local libc, kernel = native("anything", { module = "libc.so.6" }), native("__schedule", { kind = "kernel" })
  local template =
    native("void std::this_thread::sleep_for<long>()", { short_name = "std::this_thread::sleep_for" })
  local script = native("serve", { kind = "lua", file = "shop.lua" })

  for expected, stack in pairs {
    my_sleep = { "main", "my_sleep", template, libc, kernel },
    statically_linked = { "main", "statically_linked", "usleep", "__clock_nanosleep", kernel },
    ["main.wait"] = {
      "runtime.main",
      "main.wait",
      "syscall.Read",
      "runtime/internal/syscall.Syscall6",
      kernel,
    },
    serve = { "main", script, "host_function", libc, kernel },
    ["Shop.take"] = {
      "main",
      native("Shop.take", { kind = "java", file = "Shop.java" }),
      native("java.lang.Object.wait", { kind = "java", file = "java/lang/Object.java" }),
      "Parker::park",
      libc,
    },
    ["java.lang.Object.wait"] = {
      native("java.lang.Object.wait", { kind = "java", file = "java/lang/Object.java" }),
      "Parker::park",
    },
    get = {
      native("get", { kind = "python", file = "/usr/lib/python3/dist-packages/pool.py" }),
      native("wait", { kind = "python", file = "/usr/lib/python3.11/threading.py" }),
    },
    load = {
      native("load", { kind = "javascript", file = "/srv/shop.js" }),
      native("readFileSync", { kind = "javascript", file = "node:fs" }),
    },
    anything = { libc, kernel },
    worker_thread = { native("worker_thread", { kind = "kernel" }), kernel },
  } do
    it("is " .. expected, function()
      local profile = prof.profile { unit = "nanoseconds" }
      profile:add(stack, 5, { state = "S" })
      profile:add({ "main", libc }, 1)
      local leaves = {}
      for frames, weight in profile:waiters():stacks() do
        leaves[weight] = frames[#frames].name
      end
      assert.same({ [5] = expected, [1] = "anything" }, leaves)
    end)
  end
end)
