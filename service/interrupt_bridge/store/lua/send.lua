#!lua
-- Queues a command that needs no claim.
--
-- KEYS: connectors, commands, audit, meta
-- ARGV: runtime, kind, command, note
-- Returns: 'queued' or 'offline'
if not enqueue(connectors, commands, runtime, kind, command, now_ms()) then return 'offline' end
audit_note(audit, meta, note)
return 'queued'
