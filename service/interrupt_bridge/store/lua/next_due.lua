#!lua flags=no-writes
-- Tells when a stream needs its next sweep, if no event comes before.
--
-- KEYS: input, meta, pending, deadlines, submitted
-- Returns: the earliest deadline, 0 if an entry is unread, or nil
local cursor = redis.call('HGET', meta, 'cursor') or '0-0'
if #redis.call('XRANGE', input, '(' .. cursor, '+', 'COUNT', 1) > 0 then return 0 end
local due = false
for _, index in ipairs({pending, deadlines, submitted}) do
  local first = tonumber(redis.call('ZRANGEBYSCORE', index, 0, '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2])
  if first and not (due and due < first) then due = first end
end
return due
