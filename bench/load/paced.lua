-- Holds one thread of wrk to a fixed arrival rate: a free connection takes the next moment in the schedule, and waits for it.
local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, nanoseconds; } moment; int clock_gettime(int, moment*);")
local MONOTONIC = 1
local moment = ffi.new("moment")
local gap, due

local function now()
  ffi.C.clock_gettime(MONOTONIC, moment)
  return tonumber(moment.seconds) * 1e3 + tonumber(moment.nanoseconds) / 1e6
end

function init(args)
  gap = 1e3 / tonumber(args[1])
end

function delay()
  local at = now()
  due = (due or at) + gap
  return math.max(0, math.floor(due - at))
end

dofile(debug.getinfo(1, "S").source:match("^@(.*/)") .. "summary.lua")
