local prof = require "prof"
local sampling = require "spec.support.sampling"

local function spin(steps)
  for _ = 1, steps do
  end
end

local function start(backend, given)
  given.self, given.stream = true, false
  local session = assert(prof.sampler(sampling.options(backend, given)))
  assert(session:start())
  return session
end

local function repeat_for(session, samples, work)
  session:flush() -- what came before must not count
  local goal = session:stats().samples + samples
  while session:stats().samples < goal do
    for _ = 1, 5 do
      work()
    end
  end
end

-- Two functions, so that a stack tells what its labels should be.
local function heavy()
  spin(600000)
end

local function light()
  spin(100000)
end

local function request(session, labels, work)
  local resume = coroutine.wrap(function()
    local scope = session:label(labels)
    while true do
      coroutine.yield(scope)
      work()
    end
  end)
  return resume, resume()
end

-- For the samples inside a function, the share that has each value of a label.
local function shares(profile, name, label)
  local part, found = profile:filter(prof.filter.func(name)), {}
  assert(part:total() > 0, name)
  for _, weight, labels in part:stacks() do
    found[labels[label] or "none"] = (found[labels[label] or "none"] or 0) + weight / part:total()
  end
  return setmetatable(found, {
    __index = function()
      return 0
    end,
  })
end

local function wrapped(work)
  return function()
    work()
  end
end

-- Sanitizers put signals off, and without BPF a script reads its own VM in a handler.
for _, backend in ipairs { "bpf", "perf", "ptrace" } do
  describe(
    "labels on the " .. backend .. " back end" .. (backend ~= "bpf" and " #unsanitized" or ""),
    function()
      it("follow their coroutine, under those of its resumers", function()
        local session <close> = start(backend, {})
        local _ <close> = session:label { route = "main", app = "shop" }
        local inner = request(session, { route = "search", trace = "id" }, function()
          heavy()
        end)
        local outer = request(session, { route = "outer", user = "ann" }, wrapped(inner))
        local ping = request(session, { route = "ping" }, function()
          light()
        end)
        local function idle()
          spin(100000)
        end
        repeat_for(session, 400, function()
          outer()
          ping()
          idle()
        end)
        local profile = session:profile()
        for label, value in pairs { route = "search", user = "ann", app = "shop", trace = "id" } do
          assert.near(1, shares(profile, "heavy", label)[value], 0.05)
        end
        assert.near(1, shares(profile, "light", "route").ping, 0.15)
        assert.near(1, shares(profile, "idle", "route").main, 0.15)
        -- A slow machine is also sampled in prof's own handler. Such a stack is read late, and says so.
        local exact = profile:filter(~prof.filter.func "*callers read after the sample*")
        assert.equal(0, shares(exact, "light", "user").ann + shares(exact, "idle", "user").ann)
      end)

      it("may be closed from outside, and outlive a sweep while suspended", function()
        local session <close> = start(backend, {})
        local resume, scope = request(session, { route = "search" }, function()
          heavy()
        end)
        for i = 1, 3000 do
          session:label({ other = i }).close()
        end
        repeat_for(session, 100, resume)
        scope.close()
        assert.near(1, shares(session:cut(), "heavy", "route").search, 0.1)
        repeat_for(session, 100, resume)
        assert.near(1, shares(session:cut(), "heavy", "route").none, 0.05)
      end)

      it("do not pass to a coroutine that gets a collected one's address #unsanitized", function()
        local session <close> = start(backend, {})
        local addresses, heirs, alive = {}, {}, setmetatable({}, { __mode = "k" })
        -- malloc gives the last few blocks of a size back first, unless other garbage has taken their places.
        for _ = 1, 20 do
          collectgarbage()
          local threads = {}
          for i = 1, 20 do
            threads[i] = coroutine.create(function()
              session:label { route = "abandoned" }
              coroutine.yield()
            end)
            assert(coroutine.resume(threads[i]))
            addresses[tostring(threads[i])], alive[threads[i]] = true, true
          end
          for i = 1, #threads do
            threads[i] = nil
          end
          for _ = 1, 3 do
            collectgarbage()
          end
          for i = 1, 200 do
            threads[i] = coroutine.create(function()
              while true do
                light()
                coroutine.yield()
              end
            end)
            heirs[#heirs + 1] = addresses[tostring(threads[i])] and threads[i] or nil
          end
          if heirs[1] then
            break
          end
        end
        assert.is_nil(next(alive, (next(alive))))
        assert(heirs[1], "no address was reused")
        repeat_for(session, 100, function()
          assert(coroutine.resume(heirs[math.random(#heirs)]))
        end)
        assert.equal(0, shares(session:profile(), "light", "route").abandoned)
      end)

      it("go to a lone coroutine, and to neither of two, with no frames of the VM", function()
        local session <close> = start(backend, { runtime = false })
        local function labelled()
          local profile = session:cut()
          return profile:filter(prof.filter.label "route"):total() / profile:total()
        end
        local first = request(session, { route = "search" }, heavy)
        session:cut()
        repeat_for(session, 100, first)
        assert.near(1, labelled(), 0.05)
        local _ = request(session, { route = "ping" }, light)
        session:cut()
        repeat_for(session, 100, first)
        assert.near(0, labelled(), 0.05)
      end)
    end
  )
end
