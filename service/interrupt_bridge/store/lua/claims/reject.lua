#!lua
-- Queues the rejections that a runtime is owed for its deadlines, and follows each until its
-- connector has had it. A command is void after a minute, so one that a connector left unread as
-- it went away is withdrawn, and queued again on its return.
--
-- KEYS: state, owed, connectors, commands
-- ARGV: runtime, ...
-- The rest is, for each request: its key, its claim's field, and the command ('' if none is due).
local now = now_ms()
local online = lease_holder(connectors, runtime, now)

for i = REST, #ARGV, 3 do
  local request, field, command = unpack(ARGV, i, i + 2)
  local claim = read_claim(state, field)
  local id = claim.rejection
  local due = command ~= '' and CLAIMS.past_deadline[claim.state]
  if not due or (id and #redis.call('XRANGE', commands, id, id) == 0) then
    redis.call('ZREM', owed, request)
  elseif id and not online then
    redis.call('XDEL', commands, id)
    claim.rejection = nil
    save_claim(state, field, claim)
  elseif id then
    -- A connector need not delete what it has read.
    if now > string.match(id, '%d+') + CLAIMS.hold_ms then redis.call('ZREM', owed, request) end
  elseif redis.call('ZSCORE', owed, request) then
    -- The answer that lost to the deadline must not follow the rejection.
    if claim.command and claim.state == CLAIMS.posted_expired then
      redis.call('XDEL', commands, claim.command)
    end
    claim.rejection = enqueue(connectors, commands, runtime, 'answer', command, now)
    save_claim(state, field, claim)
  end
end
