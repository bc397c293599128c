#!lua flags=no-writes
-- Reads fields of the state together with the log's offset. A commit changes both at once, so the
-- fields show the effect of every update up to that offset, and of none after it.
--
-- KEYS: meta, state
-- ARGV: ...
-- The rest is the fields' names.
-- Returns: the offset, then each field's value or nil
local found = {redis.call('HGET', meta, 'offset') or '0-0'}
-- One at a time, since a task can have more prompts than `unpack` takes.
for i = 1, #ARGV do found[i + 1] = redis.call('HGET', state, ARGV[i]) end
return found
