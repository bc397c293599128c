#!lua
-- Tells whoever waits on an answer that the runtime no longer takes it, even if no worker is up.
--
-- KEYS: state
-- ARGV: request key, claim field
-- Requires: the request is still remembered, since its claim is deleted along with it.
if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 1 then
  redis.call('HSET', KEYS[1], ARGV[2], '0 refused')
end
