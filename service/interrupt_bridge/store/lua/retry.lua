#!lua
-- Moves a dead letter back to the end of the input, once.
--
-- KEYS: input, dead
-- ARGV: id, ...
-- The rest is the entry's fields.
-- Returns: 1, or 0 if the letter is gone
local problem = forbidden({{'XDEL', dead, id}})
if problem then return problem end
if #redis.call('XRANGE', dead, id, id) == 0 then return 0 end
redis.call('XADD', input, '*', unpack(ARGV, REST))
return redis.call('XDEL', dead, id)
