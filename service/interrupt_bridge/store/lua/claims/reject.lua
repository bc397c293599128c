#!lua
-- Queues the rejections that a runtime is owed for its deadlines, and follows each until its
-- connector has had it. A command is void after a minute, so one that a connector left unread as
-- it went away is withdrawn, and queued again on its return.
--
-- KEYS: state, owed, connectors, commands
-- ARGV: runtime, ms after which a command is void, then for each request: its key, its claim
--   field, and the command ('' if no rejection is due after all)
-- While the command is queued, the claim is `0 deadline <the command's id>`.
local state, owed, connectors, commands = unpack(KEYS)
local runtime, void_ms, now = ARGV[1], ARGV[2], now_ms()
local online = lease_holder(connectors, runtime, now)

for i = 3, #ARGV, 3 do
  local request, claim_field, command = unpack(ARGV, i, i + 2)
  local id, at = string.match(redis.call('HGET', state, claim_field) or '', 'deadline ((%d+)-%d+)')
  if command == '' or (id and #redis.call('XRANGE', commands, id, id) == 0) then
    redis.call('ZREM', owed, request)
  elseif id and not online then
    redis.call('XDEL', commands, id)
    redis.call('HSET', state, claim_field, '0 deadline')
  elseif id then
    -- A connector need not delete what it has read.
    if now > at + void_ms then redis.call('ZREM', owed, request) end
  elseif redis.call('ZSCORE', owed, request) then
    id = enqueue(connectors, commands, runtime, 'answer', command, now)
    if id then redis.call('HSET', state, claim_field, '0 deadline ' .. id) end
  end
end
