local sampling = require "spec.support.sampling"
local support = require "spec.support"

describe("prof trace, on all of a PID namespace #host #unsanitized", function()
  it("leaves out prof's own calls, and gives no result for a call that it did not see return", function()
    sampling.need "bpf"
    local _, why, status = support.run "unshare -pf --mount-proc true"
    if status ~= 0 then
      return pending("namespaces cannot be made here: " .. why)
    end
    -- The probe is in a copy of the C library, so that no other process of the machine traps.
    -- Prof flushes each line that it prints, and is stopped after two. The loop ends with the namespace.
    local script = [[
      cp "$(grep -m1 -o '/.*/libc.so.6' /proc/self/maps)" "$1" && export LD_LIBRARY_PATH="$1" || exit 1
      while :; do lua5.4 -e "io.flush()"; sleep 0.1; done &
      "$0" trace --probe fflush --no-lines --module "$1/libc.so.6" -a > "$1/calls" & prof=$!
      until [ "$(cat "$1/calls" | wc -l)" -ge 2 ]; do kill -0 $prof || exit 1; sleep 0.05; done
      kill $prof; wait $prof; echo $prof
    ]]
    local dir <close> = support.folder()
    local pid = support.must { "unshare", "-pf", "--mount-proc", "sh", "-c", script, support.prof, dir.path }
    local calls = support.read(dir / "calls")
    assert.not_matches((" %d/%%d+ "):format(tonumber(pid)), calls)
    assert.not_matches("%) = ", calls)
  end)
end)
