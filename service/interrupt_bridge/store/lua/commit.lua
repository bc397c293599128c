#!lua
-- Commits the result of a batch: all of it, or none. It knows no rule.
--
-- KEYS: input, log, dead, journal, meta, state, pending, tasks, open, runtimes, deadlines
-- ARGV: the revision that the batch was computed from, the new revision, the plan, keys, records
--   and updates (see `Commit` in commit.py), then each dead letter as a count and its fields
-- Requires: the revision is unchanged, and a delivered batch begins right after the cursor.
-- Returns: {'committed', failed publishes} or {'conflict'}. A repeat of a commit whose reply was
--   lost writes nothing and says 'committed'.
local input, log, dead, journal, meta, state, pending, tasks, open, runtimes = unpack(KEYS)
local deadlines = KEYS[11]
local old_revision, new_revision = ARGV[1], ARGV[2]

-- Redis does not roll back, so everything that can fail is checked before the first write.
local problem = wrong_type({
  'stream', 'stream', 'stream', 'stream', 'hash', 'hash', 'zset', 'zset', 'zset', 'zset', 'zset',
}) or forbidden({
  {'XADD', log, '*', '', ''}, {'XACK', input, '', '0'}, {'HSET', state, '', ''},
  {'HDEL', state, ''}, {'HINCRBY', meta, '', '1'}, {'ZADD', tasks, '0', ''}, {'ZREM', open, ''},
})
if problem then return problem end

local revision, cursor = unpack(redis.call('HMGET', meta, 'revision', 'cursor'))
if revision == new_revision then return {'committed', 0} end
if revision ~= old_revision then return {'conflict'} end

local plan = cmsgpack.unpack(ARGV[3])
if plan.delivered then
  -- An event that expires many prompts takes several commits. If it is the first of a delivery,
  -- this commit finishes no entry, so the check below cannot tell whether one was left out.
  -- Refusing makes the worker read from the cursor instead.
  if plan.entries == 0 then return {'conflict'} end
  -- If another worker holds earlier entries, more lie between the two cursors than we applied.
  local between = redis.call('XRANGE', input, '(' .. cursor, plan.cursor, 'COUNT', plan.entries + 1)
  if #between ~= plan.entries then return {'conflict'} end
end
-- If the stream was deleted and re-created, its group is gone and this raises an error. That is
-- wanted: prepare.lua must look at the new stream before any of it is applied.
local unacknowledged = redis.call('XPENDING', input, plan.group, '-', plan.cursor, 1000)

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
-- The HSET begins with the copies of asked updates, whose places are replaced by their JSON.
local written, size, deleted = plan.copies, #plan.copies, plan.dropped
for i = 2, size, 2 do written[i] = updates[written[i]] end
for i = 1, #keys do
  if records[i] == 'null' then
    deleted[#deleted + 1] = keys[i]
  else
    written[size + 1], written[size + 2], size = keys[i], records[i], size + 2
  end
end

-- The log is written first, since it is the one write that can still fail: if its id is too low.
-- Redis numbers the later entries on from the first, so their ids match the offsets in their JSON.
local offset, following = plan.first_offset, string.match(plan.first_offset, '%d+%-') .. '*'
for i = 1, #updates do
  redis.call('XADD', log, offset, 'update', updates[i])
  offset = following
end
append_all(dead, 7)
call_with_all('HSET', state, written)
call_with_all('HDEL', state, deleted)
call_with_all('ZADD', pending, plan.asked)
call_with_all('ZREM', pending, plan.resolved)
call_with_all('ZADD', deadlines, plan.deadlines)
-- It usually holds its placeholder alone.
if redis.call('ZCOUNT', deadlines, 0, '+inf') > 0 then call_with_all('ZREM', deadlines, plan.resolved) end
call_with_all('ZADD', tasks, plan.tasks)
call_with_all('ZADD', open, plan.opened)
call_with_all('ZREM', open, plan.ended)
for runtime, deadline in pairs(plan.runtimes) do
  redis.call('ZADD', runtimes, 'GT', digits(deadline), runtime)
end
if ARGV[4] ~= '' then redis.call('XADD', journal, '*', 'keys', ARGV[4]) end
redis.call('HSET', meta, 'cursor', plan.cursor, 'offset', plan.offset, 'revision', new_revision)
local consumed = redis.call('HINCRBY', meta, 'consumed', plan.entries)

for _, entry in ipairs(unacknowledged) do redis.call('XACK', input, plan.group, entry[1]) end
if not plan.delivered then
  -- These entries were read past the group. Move it on, or it would deliver them again.
  redis.pcall('XGROUP', 'SETID', input, plan.group, plan.cursor, 'ENTRIESREAD', digits(consumed))
end

-- The channel is best effort: an ACL without it must not undo or repeat a commit.
local failed, channel, messages = 0, plan.channel, plan.messages
for i = 1, #messages do
  local message = updates[messages[i]] or messages[i]
  if type(redis.pcall('PUBLISH', channel, message)) == 'table' then failed = failed + 1 end
end
return {'committed', failed}
