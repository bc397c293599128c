#!lua
-- Turns Away on or off for a runtime, and tells its connector if one is there.
--
-- KEYS: away, connectors, commands
-- ARGV: runtime, on, command
local now = now_ms()
if on == '0' then
  if redis.call('HEXISTS', away, runtime) == 1 then redis.call('HSET', away, runtime, 0) end
elseif (redis.call('HGET', away, runtime) or '0') == '0' then
  redis.call('HSET', away, runtime, digits(now))
end
enqueue(connectors, commands, runtime, 'away', command, now)
