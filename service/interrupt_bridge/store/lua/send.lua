#!lua
-- Queues a command that needs no claim.
--
-- KEYS: connectors, commands
-- ARGV: runtime, the command's kind, the command
-- Returns: 'queued' or 'offline'
return enqueue(KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3], now_ms()) and 'queued' or 'offline'
