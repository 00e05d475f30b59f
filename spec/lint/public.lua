-- What a recipe, format, bundle or exporter may require, beside "prof". api.lua documents the modules in this order,
-- and boundary.lua holds the bundled scripts to them. With `only`, a module's other members are private. A
-- `heading` starts a section.

return {
  modules = {
    { name = "prof.cli" },
    { name = "prof.recording" },
    { name = "prof.watching" },
    { name = "prof.counting" },
    { name = "prof.inspecting" },
    { name = "prof.inputs" },
    { name = "prof.report" },
    { name = "prof.symbolizer", only = { "advice" } },
    { name = "prof.names" },
    { name = "prof.columns" },
    { name = "prof.printable" },
    { name = "prof.units", heading = "For formats and exporters" },
    { name = "prof.reading" },
    { name = "prof.writing" },
    { name = "prof.drawing" },
    { name = "prof.json" },
    { name = "prof.protobuf" },
    { name = "prof.pprof" },
    { name = "prof.perf_script" },
    { name = "prof.perf_data" },
  },
  libraries = { "argparse", "cjson", "zlib" },
}
