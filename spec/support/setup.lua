-- Busted's helper: finds the module that `make` built.
package.cpath = (os.getenv "PROF_BUILD" or "build") .. "/lib/?.so;" .. package.cpath
-- Busted forgets modules between files, and the C module's metatables belong to the whole Lua state.
require "prof.core"
