#!lua
-- Commits the result of a batch: all of it, or none. It knows no rule.
--
-- KEYS: input, log, dead, journal, meta, state, pending, tasks, open, runtimes
-- ARGV: the revision that the batch was computed from, the new revision, a MessagePack map (see
--   `Commit` in commit.py), the journal entry, then each dead letter as a count and its fields
-- Requires: the revision is unchanged, and a delivered batch begins right after the cursor.
-- Returns: {'committed', failed publishes} or {'conflict'}. A repeat of a commit whose reply was
--   lost writes nothing and says 'committed'.
local input, log, dead, journal, meta, state, pending, tasks, open, runtimes = unpack(KEYS)
local old_revision, new_revision = ARGV[1], ARGV[2]

-- Redis does not roll back, so everything that can fail is checked before the first write.
local problem = wrong_type({
  'stream', 'stream', 'stream', 'stream', 'hash', 'hash', 'zset', 'zset', 'zset', 'zset',
}) or forbidden({
  {'XADD', log, '*', '', ''}, {'XACK', input, '', '0'}, {'HSET', state, '', ''},
  {'HDEL', state, ''}, {'HINCRBY', meta, '', '1'}, {'ZADD', tasks, '0', ''}, {'ZREM', open, ''},
})
if problem then return problem end

local revision, cursor = unpack(redis.call('HMGET', meta, 'revision', 'cursor'))
if revision == new_revision then return {'committed', 0} end
if revision ~= old_revision then return {'conflict'} end

local c = cmsgpack.unpack(ARGV[3])
if c.delivered then
  -- Part of a first event has no id to check the order by.
  if c.entries == 0 then return {'conflict'} end
  local between = redis.call('XRANGE', input, '(' .. cursor, c.cursor, 'COUNT', c.entries + 1)
  if #between ~= c.entries then return {'conflict'} end
end
-- This fails if the group is gone, so a re-created stream is inspected before it is applied.
local unacknowledged = redis.call('XPENDING', input, c.group, '-', c.cursor, 1000)

-- The log is written first: only here can a write be refused, for an id that is too low.
local offsets, updates = c.offsets, c.updates
for i = 1, #offsets do redis.call('XADD', log, offsets[i], 'update', updates[i]) end
append_all(dead, 5)
call_with_all('HSET', state, c.written)
for i = 2, #c.copies, 2 do c.copies[i] = updates[c.copies[i]] end
call_with_all('HSET', state, c.copies)
call_with_all('HDEL', state, c.deleted)
call_with_all('ZADD', pending, c.asked)
call_with_all('ZREM', pending, c.resolved)
call_with_all('ZADD', tasks, c.tasks)
call_with_all('ZADD', open, c.opened)
call_with_all('ZREM', open, c.ended)
for runtime, deadline in pairs(c.runtimes) do
  redis.call('ZADD', runtimes, 'GT', digits(deadline), runtime)
end
if ARGV[4] ~= '' then redis.call('XADD', journal, '*', 'keys', ARGV[4]) end
redis.call('HSET', meta, 'cursor', c.cursor, 'offset', c.offset, 'revision', new_revision)
local consumed = redis.call('HINCRBY', meta, 'consumed', c.entries)

for _, entry in ipairs(unacknowledged) do redis.call('XACK', input, c.group, entry[1]) end
if not c.delivered then
  -- Spares the group from delivering what has been applied.
  redis.pcall('XGROUP', 'SETID', input, c.group, c.cursor, 'ENTRIESREAD', digits(consumed))
end

-- The channel is best effort: an ACL without it must not undo or repeat a commit.
local failed, channel, messages = 0, c.channel, c.messages or updates
for i = 1, #messages do
  if type(redis.pcall('PUBLISH', channel, messages[i])) == 'table' then failed = failed + 1 end
end
return {'committed', failed}
