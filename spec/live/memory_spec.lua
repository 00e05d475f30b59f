local prof = require "prof"
local sampling = require "spec.support.sampling"
local support = require "spec.support"
local values = require "spec.support.values"

local ERRNO = prof.system.errno

local function idle()
  local process = sampling.spawn(values.command("idle", 0))
  sampling.await(function()
    return support.read(("/proc/%d/stat"):format(process.pid)):find "%(values%) S"
      and support.read(("/proc/%d/maps"):format(process.pid)):find "libc"
  end, "the program")
  return process
end

describe("prof.memory #host", function()
  it("reads a process's variables, structures and strings", function()
    local process <close> = idle()
    local memory <close> = assert(prof.memory(process.pid))
    local address, size = assert(memory:symbol "first")
    sampling.await(function()
      return memory:unpack("i4", (assert(memory:symbol "private_count"))) == 13
    end, "the count")
    local fields = { memory:unpack("!i2 i4 i8 i8", address) }
    assert.same({ 24, 4, -3, -40000 }, { size, #fields, fields[1], fields[2] })
    assert.same(
      { "apple", "apple", "app" },
      { memory:string(fields[3]), memory:unpack("z", fields[3]), (memory:read(fields[3], 3)) }
    )
    assert.equal(memory:symbol "second", fields[4])
    local found = prof.symbolizer { pid = process.pid }
    assert.equal("handle", found:lookup((memory:symbol "handle"))[1].name)
    found:close()
    assert.equal(
      "values",
      memory:string((memory:unpack("i8", memory:symbol "program_invocation_short_name")))
    )
  end)

  it("says what is not there", function()
    local process <close> = idle()
    local memory <close> = assert(prof.memory(process.pid))
    local stack_end =
      tonumber(support.read(("/proc/%d/maps"):format(process.pid)):match "%-(%x+) [^\n]*%[stack%]", 16)
    assert.same({
      nil,
      ("cannot read process %d at 0x8: nothing readable is mapped there"):format(process.pid),
      ERRNO.EFAULT,
    }, { memory:read(8, 1) })
    assert.equal(0, memory:unpack("i8", stack_end - 8))
    assert.matches(("at %#x"):format(stack_end), (select(2, memory:read(stack_end - 8, 9))))
    assert.equal(ERRNO.E2BIG, select(3, memory:string(memory:unpack("i8", memory:symbol "first" + 8), 4)))
    assert.matches("nothing is not in process", (select(2, memory:symbol "nothing")))
    assert.matches("each thread has its own", (select(2, memory:symbol "own_count")))
    local address = memory:symbol "first"
    assert.error_matches(function()
      memory:unpack("q", address)
    end, "invalid format option")
    process.child:kill(9)
    process.child:wait(true)
    assert.equal(ERRNO.ESRCH, select(3, memory:read(address, 1)))
    assert.equal(ERRNO.ESRCH, select(3, prof.memory(process.pid)))
    memory:close()
    assert.error_matches(function()
      memory:read(address, 1)
    end, "it is closed")
  end)
end)
