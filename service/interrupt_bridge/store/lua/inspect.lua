#!lua flags=no-writes
-- Reads a stream's figures at one instant.
--
-- KEYS: input, dead, meta, pending, open, workers
-- Returns: the time, meta, entries ever added to the input, dead letters, pending requests, open
--   tasks, the key of the oldest request, and the live workers
local input, dead, meta, pending, open, workers = unpack(KEYS)
local now, added = now_ms(), 0
if redis.call('EXISTS', input) == 1 then
  added = as_map(redis.call('XINFO', 'STREAM', input))['entries-added']
end
return {
  now, redis.call('HGETALL', meta), added, redis.call('XLEN', dead),
  redis.call('ZCOUNT', pending, 0, '+inf'), redis.call('ZCOUNT', open, 0, '+inf'),
  redis.call('ZRANGEBYSCORE', pending, 0, '+inf', 'LIMIT', 0, 1)[1] or false,
  redis.call('ZRANGEBYSCORE', workers, digits(now - 10000), '+inf'),
}
