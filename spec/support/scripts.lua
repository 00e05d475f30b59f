-- What the specs of filters, policies, probes and recipes share: a workload with known answers.

local prof = require "prof"
local support = require "spec.support"

local scripts = {}

-- The command that runs these steps of spec/fixtures/scripts/workload.c.
function scripts.workload(...)
  return { support.fixture("scripts/workload.c", "gcc -O2 -pthread"), ... }
end

-- Starts a command whose first line is its pid. Closing the result ends it.
function scripts.launch(command)
  local words = {}
  for i, word in ipairs(command) do
    words[i] = support.quote(word)
  end
  local pipe = assert(io.popen("exec " .. table.concat(words, " ")))
  local process = { pid = tonumber(pipe:read()), pipe = pipe }
  return setmetatable(process, {
    __close = function()
      support.run { "kill", process.pid }
      pipe:close()
    end,
  })
end

-- Runs `prof WORDS... -- workload STEPS...`, each given as one string.
function scripts.run(words, steps)
  return support.run(
    ("%s %s -- %s %s"):format(support.quote(support.prof), words, scripts.workload()[1], steps)
  )
end

-- The weight of the stacks that hold a function.
function scripts.weight(profile, name)
  return profile:filter(prof.filter.func(name)):total()
end

-- Every sample of a session, from its start to its targets' end.
function scripts.samples(options)
  local session <close> = assert(prof.sampler(options))
  local samples = {}
  assert(session:start())
  for sample in session:samples() do
    samples[#samples + 1] = sample
  end
  return samples, session:stats()
end

-- A random filter, and a plain function that was written apart from it and must agree with it.
function scripts.random_filter(leaves, depth)
  local choice = depth == 0 and 0 or math.random(0, 5)
  if choice == 0 then
    return leaves[math.random(#leaves)]()
  end
  local a, plain_a = scripts.random_filter(leaves, depth - 1)
  if choice == 1 then
    return ~a, function(sample)
      return not plain_a(sample)
    end
  end
  local b, plain_b = scripts.random_filter(leaves, depth - 1)
  if choice <= 3 then
    return a & b, function(sample)
      return plain_a(sample) and plain_b(sample)
    end
  end
  return a | b, function(sample)
    return plain_a(sample) or plain_b(sample)
  end
end

-- What is special to Lua's patterns or to a shell's, and the two bytes of a letter in UTF-8.
local AWKWARD = "[]\\%.^$-*?/\n\xc3\xa9"

-- Up to so many bytes, most of them alike, so that a star has several ways to match.
function scripts.random_name(most, more_bytes)
  local bytes, name = ("aab"):rep(6) .. AWKWARD .. (more_bytes or ""), ""
  for _ = 1, math.random(most) do
    name = name .. string.char(bytes:byte(math.random(#bytes)))
  end
  return name
end

-- A glob that matches a name, or nearly.
function scripts.glob_near(name)
  return (
    name:gsub(".", function(byte)
      local changes = { "*", "*", "?", "?", byte .. "*", "**", "", byte .. "?", scripts.random_name(1) }
      return changes[math.random(2 * #changes)]
    end)
  )
end

-- Where probes would be placed, which needs no privileges.
function scripts.resolve_probes(list, given)
  local wanted =
    require("prof.sampler.probes.wanted").of("spec", { probes = list }, require("prof.capture").new "spec")
  return require("prof.sampler.probes").resolve(wanted, given)
end

return scripts
