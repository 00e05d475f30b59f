local support = require "spec.support"

local function prof(...)
  return support.run { support.prof, ... }
end

describe("the command line", function()
  it("gives each option one line of help, also as `prof help NAME`", function()
    local help = prof("help", "record")
    assert.matches("\n   %-F, %-%-hz HZ +Samples a second", help)
    assert.matches("\n   %-d, %-%-duration SECONDS +End", help)
  end)

  it("says where a command's own options go", function()
    local _, err, status = prof("record", "xz", "-9", "big")
    assert.equal(2, status)
    assert.matches("A command to launch goes after --.", err, 1, true)
  end)

  it("tells a program that cannot be probed from one that is missing", function()
    local dir <close> = support.folder()
    local _, err, status = prof("latency", "main", "--", support.write(dir / "text", "words"))
    assert.same({ 1, "text: it cannot be read as" }, { status, err:match "text: it cannot be read as" })
    assert.equal(127, (select(3, prof("latency", "main", "--", dir / "absent"))))
  end)

  it("refuses a flight whose file is there already, before the command runs", function()
    local dir <close> = support.folder()
    local _, err, status =
      prof("flight", "--file", dir.path, "-o", dir / "out.svg", "--", "touch", dir / "ran")
    assert.same({ 1, "exists already" }, { status, err:match "exists already" })
    assert.is_nil(io.open(dir / "ran"))
  end)
end)
