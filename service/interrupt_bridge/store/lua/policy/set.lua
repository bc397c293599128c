#!lua flags=allow-oom
-- Replaces the policy. A repeat with the same revision does nothing.
--
-- KEYS: policy, audit, meta
-- ARGV: revision, text, by, note
local stored = redis.pcall('HGET', policy, 'revision')
if stored == revision then return end
audit_note(audit, meta, note)
-- A key of another type stops all approvals, and this is the way to mend it.
if type(stored) == 'table' then redis.call('DEL', policy) end
redis.call('HSET', policy, 'revision', revision, 'text', text, 'by', by, 'at', digits(now_ms()))
