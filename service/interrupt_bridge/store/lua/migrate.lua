#!lua flags=allow-oom
-- Begins a migration, or notes that its step from the format `done` is complete. The new format is
-- stored first, so that an earlier release refuses a state that is half migrated.
--
-- KEYS: meta
-- ARGV: format, done
-- Returns: the format from which the next step begins, or nil if none is left
local stored, migrating = unpack(redis.call('HMGET', meta, 'format', 'migrating'))
local from, wanted = tonumber(migrating or stored), tonumber(format)
if not from or tonumber(stored) > wanted or from == wanted then return false end
if from == tonumber(done) then from = from + 1 end
if from == wanted then
  redis.call('HDEL', meta, 'migrating')
  return false
end
redis.call('HSET', meta, 'format', format, 'migrating', from)
return from
