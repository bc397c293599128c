#!lua
-- Records a message for a running task and queues it, once.
--
-- KEYS: state, messages, journal, connectors, commands, audit, meta
-- ARGV: runtime, command, journal_entry, message_key, latest, steering_key, steering, note
-- Returns: 'queued' (also for a repeat) or 'offline'
if redis.call('HEXISTS', state, message_key) == 1 then return 'queued' end
if not enqueue(connectors, commands, runtime, 'steer', command, now_ms()) then return 'offline' end
audit_note(audit, meta, note)
redis.call('HSET', state, message_key, latest)
redis.call('HSET', messages, steering_key, steering)
redis.call('XADD', journal, '*', 'keys', journal_entry)
return 'queued'
