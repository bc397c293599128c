#!lua
-- Claims overdue requests for their deadline, and appends the event that expires each.
--
-- KEYS: input, state, pending
-- ARGV: how long a claim holds in ms, then for each request: its key, claim field, runtime, event
-- A claim is `<void after, in ms> <owner>`. One that still holds, an answer's or an earlier
--   deadline's, is left alone.
-- Returns: the number of events appended
local input, state, pending = unpack(KEYS)
local now, appended = now_ms(), 0
for i = 2, #ARGV, 4 do
  local request, claim_field, runtime, event = unpack(ARGV, i, i + 3)
  local claim = redis.call('HGET', state, claim_field)
  local holds = claim and tonumber(string.match(claim, '%d+')) > now
  if not holds and redis.call('ZSCORE', pending, request) then
    redis.call('XADD', input, '*', 'event', event, 'runtime', runtime)
    redis.call('HSET', state, claim_field, digits(now + ARGV[1]) .. ' deadline')
    appended = appended + 1
  end
end
return appended
