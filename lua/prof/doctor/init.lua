-- What this machine allows, and the remedy for each lack.

local prof = require "prof"
local system = require "prof.system"

---One thing that recording needs, and how it stands here.
---@class prof.Finding
---@field name string
---@field value string
---@field remedy string? absent if all is well

local CAPABILITIES =
  { CAP_DAC_READ_SEARCH = 2, CAP_SYS_PTRACE = 19, CAP_SYS_ADMIN = 21, CAP_PERFMON = 38, CAP_BPF = 39 }

---@param name string
---@return integer?
local function sysctl(name)
  return math.tointeger(tonumber((system.read("/proc/sys/kernel/" .. name))))
end

---@param status string /proc/self/status
---@return table<string, boolean> has, string missing
local function capabilities(status)
  local bits, has, missing = tonumber(status:match "\nCapEff:%s*(%x+)" or "0", 16), {}, {}
  for name, bit in pairs(CAPABILITIES) do
    has[name] = bits >> bit & 1 == 1
    missing[#missing + 1] = not has[name] and name or nil
  end
  table.sort(missing)
  return has, table.concat(missing, ", ")
end

---The truth about a back end is whether it opens.
---@param backend string
---@return string value, string? remedy
local function try_backend(backend)
  local session <close>, message = prof.sampler { self = true, backend = backend }
  return session and (session:stats().sees_kernel and "works" or "works, for user time only") or "no", message
end

---A script samples itself without ptrace, so this takes a command, which is never let run.
---@return string value, string? remedy
local function try_ptrace()
  local session <close>, message =
    prof.sampler { command = { "/proc/self/exe" }, backend = "ptrace", runtime = false }
  return session and "works" or "no", message
end

---@return string value, string? remedy
local function try_hardware()
  local counters <close> = prof.counters { "instructions:u" }
  if counters and counters:start() and counters:read()["instructions:u"] then
    return "counts"
  end
  return "none",
    "hardware events need a PMU, which most virtual machines hide; clocks and software events work"
end

---What this machine allows the caller, found by trying.
---@return prof.Finding[] findings, boolean can_record
return function()
  local findings = {}
  local function find(name, value, remedy)
    findings[#findings + 1] = { name = name, value = tostring(value), remedy = remedy or nil }
  end
  local machine, status = system.identity(), system.read "/proc/self/status" or ""
  local major, minor = machine.kernel:match "^(%d+)%.(%d+)"
  local is_old = major and tonumber(major) * 100 + tonumber(minor) < 601
  find(
    "kernel",
    machine.kernel .. " " .. machine.machine,
    is_old and "the BPF back end needs Linux 6.1 or later"
  )

  local btf <close> = io.open "/sys/kernel/btf/vmlinux"
  find(
    "BTF",
    btf and "present" or "absent",
    not btf and "the BPF back end needs a kernel with CONFIG_DEBUG_INFO_BTF"
  )

  local has, missing = capabilities(status)
  find(
    "capabilities",
    missing == "" and "all that prof uses" or "lacks " .. missing,
    missing ~= ""
      and "run as root; BPF needs CAP_BPF and CAP_PERFMON, other users' processes CAP_SYS_PTRACE too"
  )

  local paranoid = sysctl "perf_event_paranoid"
  local may_monitor = has.CAP_PERFMON and (paranoid or 0) <= 2 or has.CAP_SYS_ADMIN
  local perf, perf_remedy = try_backend "perf"
  local is_denied = perf == "no" and (paranoid or 0) <= 2 -- whatever the setting
  local advice = not paranoid and "this kernel has no perf events"
    or paranoid > 2 and "to record your own programs without stopping them: sudo sysctl kernel.perf_event_paranoid=2"
    or paranoid == 2 and "to see their time in the kernel too: sudo sysctl kernel.perf_event_paranoid=1"
  find("perf_event_paranoid", paranoid or "absent", not (paranoid and (may_monitor or is_denied)) and advice)

  local symbols <close> = io.open "/proc/kallsyms"
  local is_hidden = not symbols or not (symbols:read(1 << 16) or ""):find "\n0*[1-9a-f]%x* [tT] "
  find(
    "kptr_restrict",
    sysctl "kptr_restrict" or "absent",
    is_hidden
      and not (has.CAP_SYS_ADMIN or is_denied)
      and "kernel frames have no names: run as root, or set kernel.kptr_restrict=0 and kernel.perf_event_paranoid=1"
  )

  local is_filtered = status:find "\nSeccomp:%s*[12]"
  find(
    "seccomp",
    is_filtered and "on" or "off",
    is_filtered and "the BPF and perf back ends need a profile that allows bpf and perf_event_open"
  )
  local scope = sysctl "yama/ptrace_scope"
  find(
    "ptrace_scope",
    scope or "absent",
    (scope == 1 or scope == 2)
      and not has.CAP_SYS_PTRACE
      and "to attach to your own programs with ptrace: sudo sysctl kernel.yama.ptrace_scope=0"
  )
  find(
    "locked memory",
    (system.read "/proc/self/limits" or ""):match "Max locked memory%s+(%w+)" or "unknown"
  )
  find("PMU", try_hardware())
  find("BPF back end", try_backend "bpf")
  find("perf back end", perf, perf_remedy)
  find("ptrace back end", try_ptrace())
  local can_record = false
  for at = #findings - 2, #findings do
    can_record = can_record or findings[at].value ~= "no"
  end
  return findings, can_record
end
