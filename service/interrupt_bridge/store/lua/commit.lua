#!lua
-- Commits the result of a batch: all of it, or none. It knows no rule.
--
-- KEYS: input, log, dead, journal, meta, state, pending, tasks, open, runtimes
-- ARGV: the revision that the batch was computed from, the new revision, the plan, keys, records
--   and updates (see `Commit` in commit.py), then each dead letter as a count and its fields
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

local function lines(text)
  local found, count, from, find, sub = {}, 0, 1, string.find, string.sub
  while from <= #text do
    local to = find(text, '\n', from, true)
    count = count + 1
    found[count], from = sub(text, from, to - 1), to + 1
  end
  return found
end

local keys = ARGV[4] ~= '' and cmsgpack.unpack(ARGV[4]) or {}
local records, updates = lines(ARGV[5]), lines(ARGV[6])
local written, size, deleted = c.copies, #c.copies, c.dropped
for i = 2, size, 2 do written[i] = updates[written[i]] end
for i = 1, #keys do
  if records[i] == 'null' then
    deleted[#deleted + 1] = keys[i]
  else
    written[size + 1], written[size + 2], size = keys[i], records[i], size + 2
  end
end

-- The log is written first: only here can a write be refused, for an id that is too low.
-- Redis counts on from the first offset, as the worker did.
local offset, following = c.first_offset, string.match(c.first_offset, '%d+%-') .. '*'
for i = 1, #updates do
  redis.call('XADD', log, offset, 'update', updates[i])
  offset = following
end
append_all(dead, 7)
call_with_all('HSET', state, written)
call_with_all('HDEL', state, deleted)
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
local failed, channel, messages = 0, c.channel, c.messages
for i = 1, #messages do
  local message = updates[messages[i]] or messages[i]
  if type(redis.pcall('PUBLISH', channel, message)) == 'table' then failed = failed + 1 end
end
return {'committed', failed}
