-- Judges the stacks of a program that was stopped between machine instructions, where no debug interface can be
-- asked. The truth is the list of the chains that an earlier run went through: see spec/support/replay.lua.

local steps = {}

local function innermost_function(chain, from)
  local at = from or #chain
  while at > 0 and chain[at].is_native do
    at = at - 1
  end
  return at
end

-- Whether a chain is the start of a true one. The innermost function may have any line, and from `blurred` on a
-- function may have any name too.
local function is_start_of(chain, truth, blurred)
  local leaf = innermost_function(chain)
  for i, frame in ipairs(chain) do
    local true_frame = truth[i]
    local is_blurred = i >= blurred and frame.place and true_frame and frame.place == true_frame.place
    if
      not is_blurred
      and (not true_frame or frame.id ~= true_frame.id or i < leaf and frame.line ~= true_frame.line)
    then
      return false
    end
  end
  return true
end

-- A program gets from one state to the next by leaving functions, and then entering others.
local function lies_between(chain, before, after, blurred)
  local kept = 0
  while before[kept + 1] and after[kept + 1] and before[kept + 1].id == after[kept + 1].id do
    kept = kept + 1
  end
  local leaf = innermost_function(chain)
  return (leaf >= innermost_function(before, kept) or leaf > 0 and before[leaf].may_end)
    and (is_start_of(chain, before, blurred) or is_start_of(chain, after, blurred))
end

-- Whether the functions on the leaf's side of a chain's notes are a run of a true one.
local function is_part_of(chain, truth)
  local part, whole = "", ""
  for _, frame in ipairs(chain) do
    part = frame.is_note and "" or part .. (frame.place or "")
  end
  for _, frame in ipairs(truth) do
    whole = whole .. (frame.place or "")
  end
  return whole:find(part, 1, true)
end

-- The first state from `from` on that passes a test together with the next.
local function find(states, from, test)
  for index = from, #states do
    if test(states[index], states[index + 1] or states[index]) then
      return index
    end
  end
end

-- Whether the innermost function's line is its first, or one that it has yet to pass while its caller stands still.
local function has_true_line(chain, states, from, is_compiled)
  local leaf = innermost_function(chain)
  local frame, caller = chain[leaf], chain[leaf - 1]
  if not (frame and frame.line) or frame.line == frame.start_line then
    return true
  end
  for index = from, #states do
    local state = states[index]
    if state[leaf] and state[leaf].id == frame.id and state[leaf].line == frame.line then
      return true
    elseif
      index > from
      and not is_compiled
      and not (state[leaf - 1] and state[leaf - 1].line == caller.line)
    then
      return false
    end
  end
  return false
end

-- Returns the verdict, and the state that the program has surely reached.
local function judge_stack(stack, states, at, is_compiled)
  local function find_chain(chain, blurred)
    return find(states, at, function(before, after)
      return is_compiled and is_start_of(chain, before, blurred)
        or lies_between(chain, before, after, blurred)
    end)
  end
  local chain = stack.chain
  if chain.is_marked or not stack.is_complete then
    local index = find(states, at, function(state)
      return is_part_of(chain, state)
    end)
    return index and "marked" or "wrong", at
  end
  local index, leaf = find_chain(chain, math.huge), innermost_function(chain)
  local caller = innermost_function(chain, math.max(leaf - 1, 0))
  if index then
    local line = has_true_line(chain, states, index, is_compiled) and "exact"
      or chain[leaf].line == 0 and "no line"
    return line or "other line", is_compiled and at or index
  elseif find_chain(chain, caller) then
    return "other name", at
  end
  return find_chain(table.move(chain, 1, leaf - 1, 1, {}), math.huge) and "other leaf" or "wrong", at
end

-- Each stack must fit where the last one did, or later. If the program `is_compiled` it may lack inner functions, and
-- so fit anywhere. Returns a verdict for each:
--   exact
--   marked       it says that frames are missing, and those that it has are true
--   no line      the innermost function has none
--   other line   it has one that it has left, or that an earlier call had
--   other name   each function is the true one, but one of the innermost two is not called that
--   other leaf   the callers are true, but not the innermost function
--   wrong
function steps.judge(stacks, states, is_compiled)
  local verdicts, at = {}, 1
  for i, stack in ipairs(stacks) do
    local last = stacks[i - 1]
    if last and last.chain == stack.chain and last.is_complete == stack.is_complete then
      verdicts[i] = verdicts[i - 1]
    else
      verdicts[i], at = judge_stack(stack, states, at, is_compiled)
    end
  end
  return verdicts
end

return steps
