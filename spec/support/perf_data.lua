-- Makes small files as `perf record -o -` would, for the cases that real perf cannot be made to write.

local perf_data = {}

-- The pc, the thread, the time, the period and the call chain.
perf_data.FIELDS = 1 | 2 | 4 | 256 | 32
perf_data.KERNEL, perf_data.USER = -128, -512

function perf_data.record(type, misc, body)
  body = body .. ("\0"):rep(-#body % 8)
  return string.pack("<I4I2I2", type, misc, 8 + #body) .. body
end

local function timed(type, misc, body, time)
  return perf_data.record(type, misc, body .. ("\0"):rep(-#body % 8) .. string.pack("<i8i8", 0, time))
end

function perf_data.text_feature(number, text)
  return perf_data.record(80, 0, string.pack("<i8s4", number, text .. "\0"))
end

function perf_data.build_id(path, id)
  local bytes = id:gsub("..", function(hex)
    return string.char(tonumber(hex, 16))
  end)
  return perf_data.record(67, 2, string.pack("<i4c24z", -1, bytes, path))
end

-- A pid of -1 is the kernel.
function perf_data.mapping(time, pid, start, size, offset, path)
  return timed(
    1,
    pid == -1 and 1 or 2,
    string.pack("<i4i4i8i8i8z", pid, pid, start, size, offset, path),
    time
  )
end

function perf_data.exec(time, pid, name)
  return timed(3, 1 << 13, string.pack("<i4i4z", pid, pid, name), time)
end

function perf_data.fork(time, pid, parent)
  return timed(7, 0, string.pack("<i4i4i4i4i8", pid, parent, pid, parent, time), time)
end

-- The addresses are leaf first, after the mark of their context.
function perf_data.sample(time, pid, period, context, ...)
  local count = select("#", ...)
  local body = string.pack("<i8i4i4i8i8i8", (...), pid, pid, time, period, count + 1)
    .. string.pack("<" .. ("i8"):rep(count + 1), context, ...)
  return perf_data.record(9, context == perf_data.KERNEL and 1 or 2, body)
end

-- Its one event is cpu-clock.
function perf_data.file(records, fields)
  local attr = string.pack("<I4I4i8i8i8i8i8", 1, 128, 0, 99, fields or perf_data.FIELDS, 0, 1 << 10 | 1 << 18)
  return string.pack("<c8i8", "PERFILE2", 16)
    .. perf_data.record(64, 0, string.pack("c128", attr))
    .. table.concat(records)
end

-- Two processes, whose records are not in the order of time.
function perf_data.example()
  return {
    perf_data.sample(40, 8, 5, perf_data.USER, 0x1010, 0x1021),
    perf_data.sample(60, 8, 7, perf_data.USER, 0x1030, 0x9000),
    perf_data.exec(10, 7, "app"),
    perf_data.mapping(20, 7, 0x1000, 0x1000, 0, "/no/such/main"),
    perf_data.fork(30, 8, 7),
    perf_data.mapping(50, 8, 0x1000, 0x1000, 0, "/no/such/plugin"),
    timed(2, 0, string.pack("<i8i8", 0, 3), 70),
  }
end

return perf_data
