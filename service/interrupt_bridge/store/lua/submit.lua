#!lua
-- Records a submitted task and queues its prompt, once for each message.
--
-- KEYS: state, journal, submitted, connectors, commands
-- ARGV: runtime, task id, the command, ms in which it must be delivered, the context's record as
--   the caller read it, a journal entry, then key and record of the message, the context,
--   the task and its opening message
-- Returns: 'queued' (also for a repeat), 'offline', or 'changed' if the message or another has been
--   submitted since
local state, journal, submitted, connectors, commands = unpack(KEYS)
local runtime, task_id, command, deliver_ms, context_was, journal_entry = unpack(ARGV)
local message_key, context_key, now = ARGV[7], ARGV[9], now_ms()

local message, context = unpack(redis.call('HMGET', state, message_key, context_key))
if message == ARGV[8] then return 'queued' end
if message or (context or '') ~= context_was then return 'changed' end
if not enqueue(connectors, commands, runtime, 'prompt', command, now) then return 'offline' end
redis.call('HSET', state, unpack(ARGV, 7))
redis.call('ZADD', submitted, digits(now + deliver_ms), task_id)
redis.call('XADD', journal, '*', 'keys', journal_entry)
return 'queued'
