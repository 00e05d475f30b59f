-- Names for addresses.

local symbolizer = {}

---Short lines that name the modules which lack symbols, and how to get them.
---@param profile prof.Profile
---@return string[]
function symbolizer.advice(profile)
  local lines, seen = {}, {}
  for stack in profile:stacks() do
    local leaf = stack[#stack]
    if leaf and leaf.unknown and leaf.module and not seen[leaf.module] then
      seen[leaf.module] = true
      lines[#lines + 1] = ("%s: %s"):format(leaf.module, leaf.unknown)
    end
  end
  return lines
end

return symbolizer
