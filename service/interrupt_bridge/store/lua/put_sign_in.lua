#!lua
-- Stores a sign-in or a pairing code, and puts it first among its owner's.
--
-- KEYS: tokens, key, index, audit, meta
-- ARGV: owner, is_named, digest, record, ms, note
-- `note` is for the audit. It is empty when a sign-in is renewed.
-- Requires: a named token still exists, and so does a sign-in that is renewed.
-- Returns: 1 if it was stored
if is_named == '1' and redis.call('HEXISTS', tokens, owner) == 0 then return 0 end
if redis.call('EXISTS', key) == 0 then
  if note == '' then return 0 end
  audit_note(audit, meta, note)
end
redis.call('SET', key, record, 'PX', ms)
redis.call('LREM', index, 0, digest)
redis.call('LPUSH', index, digest)
redis.call('PEXPIRE', index, ms)
return 1
