#!lua flags=allow-oom
-- Removes a bounded part of what has outlived its retention.
--
-- KEYS: input, log, dead, meta, submitted
-- ARGV: group, input_ms, log_ms, dead_ms, state_ms
-- Returns: 1 if more may be left
local now = now_ms()

local function older_than(retention)
  return digits(math.max(now - retention, 0)) .. '-0'
end

local function following(id)
  local ms, n = string.match(id, '(%d+)-(%d+)')
  return ms .. '-' .. digits(n + 1)
end

-- Only approximate trimming takes a limit. It leaves part of one node, for an exact trim.
local function trim(key, keep_from)
  if redis.call('XTRIM', key, 'MINID', '~', keep_from, 'LIMIT', 1000) > 0 then return 1 end
  redis.call('XTRIM', key, 'MINID', keep_from)
  return 0
end

local more = math.max(trim(log, older_than(log_ms)), trim(dead, older_than(dead_ms)))
-- What take.lua keeps of an attempt is of no use once its command is void.
redis.call('ZREMRANGEBYSCORE', submitted, digits(math.min(state_ms, 60000) - now), -1)

local cursor = redis.call('HGET', meta, 'cursor')
if not cursor or redis.call('EXISTS', input) == 0 then return more end
local keep_from, ours = older_than(input_ms), false
if before(older_than(-1000), cursor) then
  -- Ids ahead of the clock do not tell an entry's age. So the cursor is noted, and what lies
  -- before it goes one retention later.
  local noted, at, due = unpack(redis.call('HMGET', meta, 'noted_cursor', 'noted_at', 'due_cursor'))
  if not noted or now - at >= tonumber(input_ms) then
    due = noted or '0-0'
    redis.call('HSET', meta, 'noted_cursor', cursor, 'noted_at', digits(now), 'due_cursor', due)
  end
  if before(keep_from, following(due)) then keep_from = following(due) end
end
local function keep(id)
  if before(id, keep_from) then keep_from = id end
end
keep(following(cursor))
for _, found in ipairs(redis.call('XINFO', 'GROUPS', input)) do
  local other = as_map(found)
  if other.name == group then
    ours = true
  else
    keep(following(other['last-delivered-id']))
    if other.pending > 0 then keep(redis.call('XPENDING', input, other.name)[2]) end
  end
end
-- Without our group the stream may be a new one, to which the cursor does not apply.
return ours and math.max(more, trim(input, keep_from)) or more
