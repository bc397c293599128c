#!lua
-- Claims overdue requests for their deadline, appends the event that expires each, and notes that
-- its runtime is owed a rejection. A claim that still holds is left alone.
--
-- KEYS: input, state, pending, deadlines, owed
-- ARGV: ...
-- The rest is, for each request: its key, its claim's field, its runtime and the event.
-- Returns: the number of requests that were left alone
local now, left = now_ms(), 0
for i = REST, #ARGV, 4 do
  local request, field, runtime, event = unpack(ARGV, i, i + 3)
  local claim = read_claim(state, field)
  if not redis.call('ZSCORE', pending, request) then
    redis.call('ZREM', deadlines, request)
  elseif holds(claim, now) then
    left = left + 1
  else
    redis.call('XADD', input, '*', 'event', event, 'runtime', runtime)
    claim.state, claim['until'] = after('expire', claim) or claim.state, now + CLAIMS.hold_ms
    save_claim(state, field, claim)
    if CLAIMS.past_deadline[claim.state] then redis.call('ZADD', owed, 0, request) end
  end
end
return left
