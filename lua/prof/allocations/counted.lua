-- Makes the two measures from what the C side has counted of the preloaded library's blocks.

local allocators = require "prof.allocations.allocators"
local measures = require "prof.profile.measures"
local names = require "prof.names"
local options = require "prof.util.options"

local MAPPERS = { mmap = true, mmap64 = true, mremap = true }

---@param session prof.Sampler
---@param bytes prof.Profile empty, and described as the result is to be
---@param objects prof.Profile likewise
---@return prof.Profile bytes, prof.Profile objects they share a store
return function(session, bytes, objects)
  local recorded = session:profile { probe = "prof_bell" }
  local store = recorded._store
  bytes = bytes:_blank(store, {})
  objects = measures.append(bytes, objects)
  -- As where each call is probed, the label is the function that was called.
  local label_numbers = names.memo(function(labels)
    return names.memo(function(probe)
      local own = options.merged(labels)
      own.probe = probe or nil
      return store.label_numbers[own]
    end)
  end)
  for stack, weight, labels, count in recorded._rows:totals(store.labels) do
    local leaf = store:top(stack)
    local probe = leaf and leaf.module == "preload.so" and leaf.name or false
    local pool = MAPPERS[probe] and allocators.pool_of(store.views[stack])
    stack = pool and store:number(pool) or stack
    bytes._rows:add(stack, weight, label_numbers[labels][probe], count)
    objects._rows:add(stack, count, label_numbers[labels][probe], count)
  end
  return bytes, objects
end
