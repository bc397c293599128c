#!lua
-- All that a worker does for a stream at rest: a heartbeat, which also tests that Redis takes writes.
--
-- KEYS: input, workers
-- ARGV: worker
-- Returns: the time, and the state of the input's groups. Any new entry changes that.
local groups, now = redis.call('XINFO', 'GROUPS', input), now_ms()
redis.call('ZADD', workers, digits(now), worker)
return {now, groups}
