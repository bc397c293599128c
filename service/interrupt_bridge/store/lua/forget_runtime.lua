#!lua flags=allow-oom
-- Removes what a runtime has left behind.
--
-- KEYS: runtimes, connectors, away, commands
-- ARGV: runtime, horizon, is_gone
-- It leaves `runtimes` if its last prompt's deadline is before `horizon`. The rest goes if the
-- caller says that it is gone, unless a connector has declared it meanwhile.
if (tonumber(redis.call('ZSCORE', runtimes, runtime)) or math.huge) <= tonumber(horizon) then
  redis.call('ZREM', runtimes, runtime)
end
if is_gone == '1' and redis.call('HEXISTS', connectors, runtime) == 0 then
  redis.call('HDEL', away, runtime)
  redis.call('DEL', commands)
end
