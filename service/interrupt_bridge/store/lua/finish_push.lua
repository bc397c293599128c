#!lua
-- Marks a push configuration as done, unless it has been made anew since its sender began.
--
-- KEYS: key, pushes
-- ARGV: name, run, seconds
-- `run` is the one that has ended. The configuration can still be read for `seconds`.
local stored = redis.call('GET', key)
if stored and (cjson.decode(stored).run or '') ~= run then return end
redis.call('EXPIRE', key, seconds, 'LT')
redis.call('SREM', pushes, name)
