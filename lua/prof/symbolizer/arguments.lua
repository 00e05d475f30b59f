-- The command-line options of everything that names addresses.

local arguments = {}

---@param parser table
---@return table parser
function arguments.declare(parser)
  parser:option("--debug-dir", "A folder of debug files or unstripped programs."):argname("FOLDER"):count "*"
  parser:flag("--no-lines", "Name functions only, without files, lines and inlined calls; it is faster.")
  return parser
end

---Adds what was parsed to a table of options, and returns it.
---@param args table
---@param given table
---@return table
function arguments.apply(args, given)
  given.lines, given.debug_dirs = not args.no_lines, args.debug_dir
  return given
end

return arguments
