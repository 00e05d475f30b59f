-- Who ended a wait, from the stack that was running when its thread was woken.

local names = require "prof.names"

-- Where the kernel is entered by an interrupt, on x86-64 and on arm64.
local INTERRUPT_ENTRIES =
  { "^asm_sysvec_", "^asm_common_interrupt", "^fred_extint", "^el[01]_interrupt", "^el[01][ht]_64_irq" }

---Who ended a wait. An interrupt, such as a timer's or a disk's, has the name "[interrupt]" and no ids.
---@class prof.Waker
---@field comm string
---@field pid integer?
---@field tid integer?
---@field stack prof.Stack only the kernel's frames, unless it is one of the targets

---@class prof.WakerFrames
---@field sample prof.Waker
---@field frames prof.Frame[] what follows the stack that waited, in a profile

---@param stack prof.Stack
---@return integer? depth of the innermost
local function interrupt_in(stack)
  for depth = #stack, 1, -1 do
    for _, pattern in ipairs(stack[depth].kind == "kernel" and INTERRUPT_ENTRIES or {}) do
      if stack[depth].name:find(pattern) then
        return depth
      end
    end
  end
end

---@param stack prof.Stack
---@param labels prof.Labels
---@param kernel_stacks boolean
---@return prof.WakerFrames
return function(stack, labels, kernel_stacks)
  local entry = interrupt_in(stack)
  local waker = { comm = entry and "[interrupt]" or labels.comm, stack = {} }
  if not entry and labels.pid ~= 0 then
    waker.pid, waker.tid = labels.pid, labels.tid
  end
  for depth = entry or 1, #stack do
    waker.stack[#waker.stack + 1] = (kernel_stacks or stack[depth].kind ~= "kernel") and stack[depth] or nil
  end
  local frames = { { name = names.woken_by(waker.comm), kind = "native" } }
  local warning = not entry and names.warning(labels)
  frames[2] = warning and { name = warning.name, kind = "native" } or nil
  return { sample = waker, frames = table.move(waker.stack, 1, #waker.stack, #frames + 1, frames) }
end
