const { recommended } = require("@eslint/js").configs;
const globals = require("globals");

module.exports = [
  { rules: { ...recommended.rules, eqeqeq: "error", "prefer-const": "error", "max-len": ["error", 120] } },
  { files: ["lua/**/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["spec/**/*.cjs"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
