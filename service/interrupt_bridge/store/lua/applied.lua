#!lua flags=no-writes
-- Tells whether the input has been applied up to an id. It looks at what is unread, not at the
-- cursor: after a failover, the entry may be gone and the cursor never reach it.
--
-- KEYS: meta, input
-- ARGV: wanted
-- `wanted` is an entry's id, or a time in the form of one.
-- Returns: 1 or 0
local cursor = redis.call('HGET', meta, 'cursor') or '0-0'
local unread = redis.call('XRANGE', input, '(' .. cursor, '+', 'COUNT', 1)[1]
if not unread then return 1 end
-- An id that is ahead of the clock may have been added before the time in question.
local soon = digits(now_ms() + 1000) .. '-0'
if before(soon, unread[1]) and before(wanted, soon) then return 0 end
return before(wanted, unread[1]) and 1 or 0
