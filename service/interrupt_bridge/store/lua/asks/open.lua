#!lua
-- Stores an ask and appends its event, unless an ask has this id already.
--
-- KEYS: input, meta, state, pending, connectors, messages, recent, today
-- ARGV: ask_field, record, expires_ms, size, most_open, most_a_minute, most_bytes, most_names, ...
-- The rest is the entry that asks. `recent` holds the caller's asks that wait or are under a minute
-- old, each as its entry's id and its request's key. `today` has the bytes that it has asked in a
-- day, in the field '', and a field for each of its runtimes.
-- Returns: 'opened', 'known', 'connector', or the limit: 'open', 'rate', 'bytes' or 'names'
if live_ask(messages, ask_field, state, meta, input) then return 'known' end
local ask, now = cjson.decode(record), now_ms()
-- A connector ends every task of its runtime that its agent does not know.
if declaration_of(connectors, ask.runtime) then return 'connector' end

local open, new = 0, 0
for member, at in pairs(as_map(redis.call('ZRANGE', recent, 0, -1, 'WITHSCORES'))) do
  local entry, request = string.match(member, '^(%S+) (.*)$')
  local waits = redis.call('ZSCORE', pending, request) or is_unread(meta, input, entry)
  local is_new = math.abs(now - at) < 60000
  if waits then open = open + 1 end
  if is_new then new = new + 1 end
  if not waits and not is_new then redis.call('ZREM', recent, member) end
end
if open >= tonumber(most_open) then return 'open' end
if new >= tonumber(most_a_minute) then return 'rate' end
if (redis.call('HGET', today, '') or 0) + size > tonumber(most_bytes) then return 'bytes' end
local is_new_name = redis.call('HEXISTS', today, ask.runtime) == 0
if is_new_name and redis.call('HLEN', today) > tonumber(most_names) then return 'names' end

ask.entry = append_all(input, REST)
if expires_ms ~= '' then ask.deadline = now + expires_ms end
redis.call('HSET', messages, ask_field, cjson.encode(ask))
redis.call('ZADD', recent, digits(now), ask.entry .. ' ' .. ask.request)
redis.call('EXPIRE', recent, 30 * 86400)
redis.call('HINCRBY', today, '', size)
redis.call('HSET', today, ask.runtime, '')
redis.call('EXPIRE', today, 86400, 'NX')
return 'opened'
