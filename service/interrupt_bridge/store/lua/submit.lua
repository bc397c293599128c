#!lua
-- Records a submitted task and queues its prompt, once for each message.
--
-- KEYS: state, messages, journal, submitted, connectors, commands, audit, meta
-- ARGV: runtime, task_id, command, deliver_ms, context_was, journal_entry, message_key, context_key,
--   latest, submission_key, submission, opening_key, opening, note
-- `context_was` is the context's record as the caller read it. `latest` is the new record of both
-- the message and the context.
-- Returns: 'queued' (also for a repeat), 'offline', or 'changed' if the message or another has been
--   submitted since
local now = now_ms()
local message, context = unpack(redis.call('HMGET', state, message_key, context_key))
if message == latest then return 'queued' end
if message or (context or '') ~= context_was then return 'changed' end
if not enqueue(connectors, commands, runtime, 'prompt', command, now) then return 'offline' end
audit_note(audit, meta, note)
redis.call('HSET', state, message_key, latest, context_key, latest, submission_key, submission)
redis.call('HSET', messages, opening_key, opening)
redis.call('ZADD', submitted, digits(now + deliver_ms), task_id)
redis.call('XADD', journal, '*', 'keys', journal_entry)
return 'queued'
