#!lua
-- Commits the result of a batch: all of it, or none. It knows no rule.
--
-- KEYS: input, log, dead, journal, meta, state, pending, tasks, open, runtimes, deadlines,
--   history, answers, messages, sessions
-- ARGV: old_revision, new_revision, packed_plan, packed_keys, record_lines, update_lines,
--   ending_lines, ...
-- `Commit` in commit.py explains these. The rest is each dead letter, as a count and its fields.
-- Requires: the revision is unchanged, and a delivered batch begins right after the cursor.
-- Returns: {'committed', failed publishes} or {'conflict'}. A repeat of a commit whose reply was
--   lost writes nothing and says 'committed'.

-- Redis does not roll back, so everything that can fail is checked before the first write.
local problem = wrong_type({
  [input] = 'stream', [log] = 'stream', [dead] = 'stream', [journal] = 'stream',
  [history] = 'stream', [meta] = 'hash', [state] = 'hash', [answers] = 'hash', [pending] = 'zset',
  [tasks] = 'zset', [open] = 'zset', [runtimes] = 'zset', [deadlines] = 'zset',
  [messages] = 'hash', [sessions] = 'zset',
}) or forbidden({
  {'XADD', log, '*', '', ''}, {'XACK', input, '', '0'}, {'HSET', state, '', ''},
  {'HDEL', state, ''}, {'HINCRBY', meta, '', '1'}, {'ZADD', tasks, '0', ''}, {'ZREM', open, ''},
})
if problem then return problem end

local revision, cursor = unpack(redis.call('HMGET', meta, 'revision', 'cursor'))
if revision == new_revision then return {'committed', 0} end
if revision ~= old_revision then return {'conflict'} end

local plan = cmsgpack.unpack(packed_plan)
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

-- As in store/keys.py: 'd' for a request's asked update, and 'c' for its claim.
local function field_beside(request, letter)
  return letter .. string.sub(request, 2)
end

local keys = packed_keys ~= '' and cmsgpack.unpack(packed_keys) or {}
local records, updates = lines(record_lines), lines(update_lines)
local written, size, asks = {}, 0, #plan.copies
for i = 1, asks do
  local request = plan.asked[2 * i]
  written[size + 1], written[size + 2] = request, records[i]
  written[size + 3], written[size + 4] = field_beside(request, 'd'), updates[plan.copies[i]]
  size = size + 4
end
for i = 1, #records - asks + plan.seen do
  written[size + 1], written[size + 2] = keys[i], records[asks + i] or plan.seen_record
  size = size + 2
end

-- The log is written first, since it is the one write that can still fail: if its id is too low.
-- Redis numbers the later entries on from the first, so their ids match the offsets in their JSON.
local offset, following = plan.first_offset, string.match(plan.first_offset, '%d+%-') .. '*'
for i = 1, #updates do
  redis.call('XADD', log, offset, 'update', updates[i])
  offset = following
end
append_all(dead, REST)

-- The time and the details of an asked update. A string in JSON cannot hold these marks, since its
-- quotes are escaped. The details end with their own text, which is kept only if it is slow to make.
local function time_and_details(asked)
  local find, sub = string.find, string.sub
  local _, time = find(asked, ',"timestamp":"', 1, true)
  local _, start = find(asked, ',"details":', time, true)
  if not (time and start) then return '', '' end
  local mark = #asked < 4096 and ',"display_message":' or '}}},"bridge":'
  local last, found = start, start
  while found do last, found = found, find(asked, mark, found + 1, true) end
  return sub(asked, time + 1, time + 24), sub(asked, start + 1, last - 1) .. '}'
end

-- store/history.py explains a record. The claim is only copied here, and judged there.
local history_bytes, deleted = 0, plan.deleted
local any_answers = redis.call('HLEN', answers) > redis.call('HEXISTS', answers, '')
for i, ending in ipairs(lines(ending_lines)) do
  local request, asked, said = plan.prompts[i], updates[plan.prompts[i]], false
  if not asked then
    deleted[#deleted + 1] = field_beside(request, 'd')
    asked = redis.call('HGET', state, deleted[#deleted])
    said = any_answers and redis.call('HGET', answers, request)
  end
  if asked then
    local time, details = time_and_details(asked)
    local fields = {'details', details, 'ending', ending, 'asked_at', time}
    local requester = plan.requested[i] and requester_of(messages, plan.requested[i])
    if said or requester then
      local claim = said and redis.call('HGET', state, field_beside(request, 'c'))
      fields[7], fields[8], fields[9], fields[10] = 'said', said or '', 'claim', claim or ''
      fields[11], fields[12] = 'requested_by', requester or ''
    end
    redis.call('XADD', history, '*', unpack(fields))
    history_bytes = history_bytes + history_size(fields)
  end
  if said then redis.call('HDEL', answers, request) end
end
if history_bytes > 0 then redis.call('HINCRBY', meta, 'history_bytes', digits(history_bytes)) end

call_with_all('HSET', state, written)
call_with_all('HDEL', state, deleted)
call_with_all('ZADD', pending, plan.asked)
call_with_all('ZREM', pending, plan.resolved)
call_with_all('ZADD', deadlines, plan.deadlines)
-- It usually holds its placeholder alone.
if redis.call('ZCOUNT', deadlines, 0, '+inf') > 0 then call_with_all('ZREM', deadlines, plan.resolved) end
call_with_all('HSET', messages, plan.marks)
call_with_all('ZADD', sessions, plan.listed)
call_with_all('ZREM', sessions, plan.unlisted)
call_with_all('ZADD', tasks, plan.tasks)
call_with_all('ZADD', open, plan.opened)
call_with_all('ZREM', open, plan.ended)
for runtime, deadline in pairs(plan.runtimes) do
  redis.call('ZADD', runtimes, 'GT', digits(deadline), runtime)
end
if packed_keys ~= '' then redis.call('XADD', journal, '*', 'keys', packed_keys) end
redis.call('HSET', meta, 'cursor', plan.cursor, 'offset', plan.offset, 'revision', new_revision)
local consumed = redis.call('HINCRBY', meta, 'consumed', plan.entries)

for _, entry in ipairs(unacknowledged) do redis.call('XACK', input, plan.group, entry[1]) end
if not plan.delivered then
  -- These entries were read past the group. Move it on, or it would deliver them again.
  redis.pcall('XGROUP', 'SETID', input, plan.group, plan.cursor, 'ENTRIESREAD', digits(consumed))
end

-- The channel is best effort: an ACL without it must not undo or repeat a commit.
local failed, channel, published = 0, plan.channel, plan.messages
for i = 1, #published do
  local message = updates[published[i]] or published[i]
  if type(redis.pcall('PUBLISH', channel, message)) == 'table' then failed = failed + 1 end
end
return {'committed', failed}
