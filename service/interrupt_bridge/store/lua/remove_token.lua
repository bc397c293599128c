#!lua flags=allow-oom
-- Ends a token. Its sign-ins and pairing codes grant nothing from here on.
--
-- KEYS: tokens, token_uses, audit, meta
-- ARGV: digest, name, note
if redis.call('HDEL', tokens, digest) == 0 then return end
redis.call('HDEL', token_uses, name)
audit_note(audit, meta, note)
