#!lua
-- Takes a submitted task and appends its first events. The connector, a cancel and the deadline
-- for delivery compete for it, and one wins.
--
-- KEYS: input, submitted
-- ARGV: task id, then each entry as a count and its fields
-- Returns: the last entry's id, or nil if the task had been taken
if not redis.call('ZSCORE', KEYS[2], ARGV[1]) then return false end
local id = append_all(KEYS[1], 2)
redis.call('ZREM', KEYS[2], ARGV[1])
return id
