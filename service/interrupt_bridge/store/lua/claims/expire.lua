#!lua
-- Claims overdue requests for their deadline, appends the event that expires each, and notes that
-- its runtime is owed a rejection.
--
-- KEYS: input, state, pending, deadlines, owed
-- ARGV: how long a claim holds in ms, then for each request: its key, claim field, runtime, event
-- A claim is `<void after, in ms> <owner>`. One that still holds, an answer's or an earlier
--   deadline's, is left alone.
-- Returns: the number of requests that were left alone
local input, state, pending, deadlines, owed = unpack(KEYS)
local now, left = now_ms(), 0
for i = 2, #ARGV, 4 do
  local request, claim_field, runtime, event = unpack(ARGV, i, i + 3)
  local claim = redis.call('HGET', state, claim_field)
  if not redis.call('ZSCORE', pending, request) then
    -- A worker of the first release resolves a request without looking here.
    redis.call('ZREM', deadlines, request)
  elseif claim and tonumber(string.match(claim, '%d+')) > now then
    left = left + 1
  else
    redis.call('XADD', input, '*', 'event', event, 'runtime', runtime)
    redis.call('HSET', state, claim_field, digits(now + ARGV[1]) .. ' deadline')
    redis.call('ZADD', owed, 0, request)
  end
end
return left
