// node stylua.cjs [--check] FILE...   Formats Lua files by .stylua.toml, or lists those that need it.
// StyLua's conda-forge build parses only Lua 5.1, so this drives its authors' WebAssembly build.
const fs = require("fs");
const stylua = require("@johnnymorganz/stylua");

const words = { syntax: stylua.LuaVersion, indent_type: stylua.IndentType, call_parentheses: stylua.CallParenType };

function readConfig() {
  const config = stylua.Config.new();
  for (const [, key, value] of fs.readFileSync(".stylua.toml", "utf8").matchAll(/^(\w+) = "?(\w+)/gm)) {
    config[key] = key in words ? words[key][value] : Number(value);
  }
  return config;
}

const check = process.argv[2] === "--check";
for (const path of process.argv.slice(check ? 3 : 2)) {
  try {
    const text = fs.readFileSync(path, "utf8");
    const formatted = stylua.formatCode(text, readConfig(), undefined, stylua.OutputVerification.None);
    if (formatted === text) continue;
    if (check) throw "not formatted; run `make format`";
    fs.writeFileSync(path, formatted);
  } catch (problem) {
    console.error(`${path}: ${problem}`);
    process.exitCode = 1;
  }
}
