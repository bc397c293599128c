#!lua
-- Notes a token's last use, unless it has been revoked since it was read.
--
-- KEYS: tokens, token_uses
-- ARGV: digest, name, at
if redis.call('HEXISTS', tokens, digest) == 1 then redis.call('HSET', token_uses, name, at) end
