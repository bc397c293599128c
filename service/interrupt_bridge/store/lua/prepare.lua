#!lua
-- Creates whatever is missing, notices what happened to the input, and records a heartbeat.
-- Like a commit, it is refused when Redis is out of memory or read-only: it tests readiness.
--
-- KEYS: input, log, dead, journal, history, meta, state, connectors, answers, messages, pending,
--   tasks, open, submitted, runtimes, workers, deadlines, owed, sessions, away, audit, policy
-- ARGV: format, group, worker, fresh_revision, key_types
-- `key_types` is a MessagePack map of each key to its type.
-- Returns: {'ready', entries lost, 1 if the input was re-created}, or {'format', stored format}
local types = cmsgpack.unpack(key_types)
local problem = wrong_type(types)
if problem then return problem end
local stored, migrating = unpack(redis.call('HMGET', meta, 'format', 'migrating'))
if migrating or (stored and stored ~= format) then return {'format', stored} end

local new_log = redis.call('EXISTS', log) == 0
local has_all = redis.call('EXISTS', unpack(KEYS)) == #KEYS
for _, key in ipairs(has_all and {} or KEYS) do
  if redis.call('EXISTS', key) == 0 then
    if types[key] == 'stream' then
      redis.call('XGROUP', 'CREATE', key, group, '0', 'MKSTREAM')
      redis.call('XGROUP', 'DESTROY', key, group)
    elseif types[key] == 'hash' then
      redis.call('HSET', key, '', '')
    else
      redis.call('ZADD', key, '-inf', '')
    end
  end
end

local stream = as_map(redis.call('XINFO', 'STREAM', input))
local added, length, last = stream['entries-added'], stream['length'], stream['last-generated-id']
if not stored then
  local offset = as_map(redis.call('XINFO', 'STREAM', log))['last-generated-id']
  redis.call('HSET', meta, 'format', format, 'cursor', '0-0', 'offset', offset,
    'revision', fresh_revision, 'consumed', digits(added - length))
end
local cursor, consumed, offset = unpack(redis.call('HMGET', meta, 'cursor', 'consumed', 'offset'))
consumed = tonumber(consumed)
redis.call('HSETNX', meta, 'history_since', digits(now_ms()))
-- Subscribers take their first offset from the log, so a new log goes on where the last ended.
if new_log and offset ~= '0-0' then redis.call('XSETID', log, offset) end

-- The number of unread entries is known when it is all of them, or none.
local first, lost = stream['first-entry'], 0
if not first or before(cursor, first[1]) then
  lost = added - consumed - length
elseif cursor == last then
  lost = added - consumed
end

-- A counter alone is too little evidence to replay on: a new stream has also lost the group.
local has_group = not redis.pcall('XPENDING', input, group, '-', '0-1', 1).err
local recreated = before(last, cursor) or (not has_group and (lost < 0 or added < consumed))
if recreated then
  -- Its entries are all new, even those whose ids are below the cursor.
  if length > 0 then
    cursor = '0-0'
  elseif before(last, cursor) then
    redis.call('XSETID', input, cursor)
  end
  lost = 0
  redis.call('HSET', meta, 'cursor', cursor, 'consumed', digits(added - length))
elseif lost ~= 0 then
  redis.call('HINCRBY', meta, 'consumed', digits(lost))
  redis.call('HINCRBY', meta, 'lost', digits(math.max(lost, 0)))
end
-- A batch that was read before this must not commit, or its entries would be counted twice.
if recreated or lost ~= 0 then redis.call('HSET', meta, 'revision', fresh_revision) end

local created = redis.pcall('XGROUP', 'CREATE', input, group, cursor)
if created.err and not string.find(created.err, 'BUSYGROUP') then return created end
for _, entry in ipairs(redis.call('XPENDING', input, group, '-', cursor, 1000)) do
  redis.call('XACK', input, group, entry[1])
end

-- A consumer that is deleted by mistake loses nothing: the cursor decides what is applied.
local now = now_ms()
redis.call('ZADD', workers, digits(now), worker)
redis.call('ZREMRANGEBYSCORE', workers, 0, digits(now - HEARTBEAT_MS))
for _, consumer in ipairs(redis.call('XINFO', 'CONSUMERS', input, group)) do
  local name = as_map(consumer).name
  if not redis.call('ZSCORE', workers, name) then
    redis.call('XGROUP', 'DELCONSUMER', input, group, name)
  end
end
return {'ready', math.max(lost, 0), recreated and 1 or 0}
