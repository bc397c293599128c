#!lua flags=no-writes
-- Reads a stream's figures at one instant.
--
-- KEYS: input, dead, meta, pending, open, workers
-- Returns: the time, meta, entries ever added to the input and the last one's id, dead letters,
--   pending requests, open tasks, the key of the oldest request, and the live workers
local now, added, newest = now_ms(), 0, '0-0'
if redis.call('EXISTS', input) == 1 then
  local stream = as_map(redis.call('XINFO', 'STREAM', input))
  added, newest = stream['entries-added'], stream['last-generated-id']
end
return {
  now, redis.call('HGETALL', meta), added, newest, redis.call('XLEN', dead),
  redis.call('ZCOUNT', pending, 0, '+inf'), redis.call('ZCOUNT', open, 0, '+inf'),
  redis.call('ZRANGEBYSCORE', pending, 0, '+inf', 'LIMIT', 0, 1)[1] or false,
  redis.call('ZRANGEBYSCORE', workers, digits(now - HEARTBEAT_MS), '+inf'),
}
