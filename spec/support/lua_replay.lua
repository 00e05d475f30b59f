-- Holds a Lua's walker to its debug interface, on images of spec/fixtures/replay/scenes.lua. A VM is a table of its
-- `name`, its `version`, the `flags` that link a host with it, and whether it `compiles` or `is_linked_in`. It may
-- list the scenes in which its debug interface `misnames` functions, and have an image saved at `every` so many steps.

local busted = require "busted"
local lua_truth = require "spec.support.lua_truth"
local replay = require "spec.support.replay"
local steps = require "spec.support.steps"
local support = require "spec.support"

local assert, describe, it = busted.assert, busted.describe, busted.it

local SEED = os.getenv "PROF_SEED" or "1"
local EVERY = os.getenv "PROF_EVERY" or "64"

local function save(vm, path, ...)
  local host = replay.host("replay/lua_host.c", vm.flags)
  local folder = support.root .. "/spec/fixtures/replay"
  support.must {
    "env",
    "-C",
    folder,
    host,
    path,
    "scenes.lua",
    vm.compiles and "jit" or "plain",
    ...,
  }
  return path
end

-- A stack that was too deep has the true one's innermost frames, but for the name of the first.
local function is_honestly_cut(chain, truth)
  local kept = #chain
  while kept > 0 and not chain[kept].is_note do
    kept = kept - 1
  end
  local tail = replay.show(table.move(chain, kept + 2, #chain, 1, {}))
  return chain[1].id == "host_run"
    and chain[2].id == "[lua: too deep]"
    and #chain - kept > 50
    and replay.show(truth):sub(-#tail) == tail
end

local function fault_at_stop(scene, stack, truth)
  local chain = stack.chain
  if
    replay.show(chain) ~= replay.show(truth)
    and not (scene.name == "too deep" and is_honestly_cut(chain, truth))
  then
    return ("%s\n  in place of %s"):format(replay.show(chain):sub(1, 400), replay.show(truth):sub(1, 400))
  elseif not stack.is_complete then
    return "its native frames are cut short"
  elseif chain.is_collecting and scene.name ~= "finalizers" then
    return "the collector is not running"
  end
  for file in pairs(chain.native_files) do
    if file:find "^liblua" and not chain.is_marked then
      return "it shows the VM's own native frames"
    end
  end
end

-- Returns the faults, and how many images there were.
local function judge_stops(scenes, vm)
  local faults, images = {}, 0
  for _, scene in ipairs(scenes) do
    assert(#scene.notes > 0, scene.name .. " never stopped")
    images = images + #scene.notes
    for way, stacks in pairs(scene.stacks) do
      for i, note in ipairs(scene.notes) do
        local truth = lua_truth.chain(note, vm.version)
        if vm.is_linked_in and note.word == "hook" then -- which passes for one of the VM's own functions
          truth[#truth] = nil
        end
        local fault = not (vm.misnames or {})[scene.name] and fault_at_stop(scene, stacks[i], truth)
        faults[#faults + 1] = fault and ("%s, stop %d, %s: %s"):format(scene.name, i, way, fault) or nil
      end
    end
  end
  return faults, images
end

-- Returns each verdict's share of the stacks, and an example of it.
local function judge_steps(scenes, vm)
  local counts, examples, total = {}, {}, 0
  for _, scene in ipairs(scenes) do
    local states = lua_truth.states(scene.notes, vm.version)
    for way, stacks in pairs(scene.stacks) do
      for i, verdict in ipairs(steps.judge(stacks, states, vm.compiles)) do
        counts[verdict], total = (counts[verdict] or 0) + 1, total + 1
        examples[verdict] = examples[verdict]
          or ("%s, %s, at %s: %s"):format(scene.name, way, stacks[i].where, replay.show(stacks[i].chain))
      end
    end
  end
  assert(total > 10000, "only so many stacks: " .. total)
  return function(verdict)
    return (counts[verdict] or 0) / total, examples[verdict]
  end
end

local function describe_vm(vm)
  describe("the frames of " .. vm.name .. ", replayed on saved images,", function()
    it("are those of its debug interface at each stop, among the host's own", function()
      local folder <close> = support.folder()
      local scenes = replay.scenes(save(vm, folder / "images"))
      local faults, images = judge_stops(scenes, vm)
      assert.equal("", table.concat(faults, "\n"):sub(1, 4000))
      assert.is_true(images > 80, images)
      assert.is_true(scenes.finalizers.stacks.led[2].chain.is_collecting or vm.version == "jit")
    end)

    if not vm.is_linked_in then
      it("are right or marked between any two instructions #x86_64", function()
        if support.must "uname -m" ~= "x86_64\n" then
          support.skip "only on x86-64 can a program step itself"
        end
        local folder <close> = support.folder()
        local scenes = replay.scenes(save(vm, folder / "images", vm.every or EVERY, SEED))
        local share, is_in_trace = judge_steps(scenes, vm), false
        for _, stack in ipairs(scenes.loops.stacks.led) do
          is_in_trace = is_in_trace or stack.where:find "^generated" and not stack.chain.is_marked
        end
        assert.equal(vm.compiles or false, is_in_trace or false)
        local function at_most(bound, verdict)
          local seen, example = share(verdict)
          assert(
            seen <= bound,
            ("%.2f%% are %q with seed %s, as in %s"):format(100 * seen, verdict, SEED, example)
          )
        end
        at_most(0, "wrong")
        at_most(0.002, "other leaf")
        at_most(0.01, "other name")
        at_most(0.02, "other line")
        at_most(vm.compiles and 0.6 or 0.002, "no line")
        at_most(vm.version == "jit" and 0.1 or 0.01, "marked")
      end)
    end
  end)
end

return { describe = describe_vm, save = save, judge_stops = judge_stops }
