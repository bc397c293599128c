#!lua flags=allow-oom
-- Rewrites a hash's field, in place or in another hash, unless it has changed since it was read.
--
-- KEYS: source, target
-- ARGV: field, old, new
if redis.call('HGET', source, field) ~= old then return end
redis.call('HSET', target, field, new)
if source ~= target then redis.call('HDEL', source, field) end
