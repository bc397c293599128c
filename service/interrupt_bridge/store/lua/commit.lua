#!lua
-- Commits the result of a batch: all of it, or none. It knows no rule.
--
-- KEYS: input, log, dead, journal, meta, state, pending, tasks, open, runtimes, deadlines,
--   history, answers
-- ARGV: the revision that the batch was computed from, the new revision, the plan, keys, records
--   and updates (see `Commit` in commit.py), then each dead letter as a count and its fields
-- Requires: the revision is unchanged, and a delivered batch begins right after the cursor.
-- Returns: {'committed', failed publishes} or {'conflict'}. A repeat of a commit whose reply was
--   lost writes nothing and says 'committed'.
local input, log, dead, journal, meta, state, pending, tasks, open, runtimes = unpack(KEYS)
local deadlines, history, answers = unpack(KEYS, 11)
local old_revision, new_revision = ARGV[1], ARGV[2]

-- Redis does not roll back, so everything that can fail is checked before the first write.
local problem = wrong_type({
  'stream', 'stream', 'stream', 'stream', 'hash', 'hash', 'zset', 'zset', 'zset', 'zset', 'zset',
  'stream', 'hash',
}) or forbidden({
  {'XADD', log, '*', '', ''}, {'XACK', input, '', '0'}, {'HSET', state, '', ''},
  {'HDEL', state, ''}, {'HINCRBY', meta, '', '1'}, {'ZADD', tasks, '0', ''}, {'ZREM', open, ''},
})
if problem then return problem end

local revision, cursor, logged, recorded =
  unpack(redis.call('HMGET', meta, 'revision', 'cursor', 'offset', 'history_offset'))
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

-- A record of the history is a prompt's two updates, and what is known of its answer beside them.
-- store/history.py reads it.
local history_bytes, labels, endings, brief = 0, plan.labels, plan.endings, plan.brief
local function record(asked, place, said, claim)
  local fields = {'asked', asked, 'resolved', updates[place]}
  if said or labels[place] then
    fields[5], fields[6], fields[7], fields[8] = 'labels', labels[place] or '', 'said', said or ''
    fields[9], fields[10] = 'claim', claim or ''
  end
  redis.call('XADD', history, '*', unpack(fields))
  history_bytes = history_bytes + history_size(fields)
end
local any_answers = #endings > 0 and redis.call('HLEN', answers) > redis.call('HEXISTS', answers, '')
local next_brief = 1
local function record_brief_before(place)
  while brief[next_brief] and brief[next_brief + 1] < place do
    record(updates[brief[next_brief]], brief[next_brief + 1])
    next_brief = next_brief + 2
  end
end
for first = 1, #endings, 100 do
  local copies = redis.call('HMGET', state, unpack(deleted, first, math.min(first + 99, #endings)))
  for i, asked in ipairs(copies) do
    local place, request = endings[first + i - 1], plan.resolved[first + i - 1]
    local said = any_answers and redis.call('HGET', answers, request)
    local claim = said and redis.call('HGET', state, 'c' .. string.sub(request, 2))
    record_brief_before(place)
    if asked then record(asked, place, said, claim) end
    if said then redis.call('HDEL', answers, request) end
  end
end
record_brief_before(math.huge)
if history_bytes > 0 then redis.call('HINCRBY', meta, 'history_bytes', digits(history_bytes)) end
-- A worker of the first release has committed since our last, and kept no history.
if recorded ~= logged then redis.call('HSET', meta, 'history_since', digits(now_ms())) end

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
redis.call('HSET', meta, 'cursor', plan.cursor, 'offset', plan.offset, 'revision', new_revision,
  'history_offset', plan.offset)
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
