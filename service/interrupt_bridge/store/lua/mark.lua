#!lua
-- Tells whoever waits on an answer how its delivery goes, even if no worker is up.
--
-- KEYS: state
-- ARGV: claim field, and one of
--   'sent':   it is about to go to the runtime
--   'unsent': it did not go after all, and never will
--   'gone':   the runtime no longer waits; if it has been sent, it may be why
-- Returns: 1 if it had been marked as sent before
local state, field, news = KEYS[1], ARGV[1], ARGV[2]
local claim = redis.call('HGET', state, field)
if not claim then return 0 end
local sent = string.sub(claim, -5) == ' sent'
if news == 'sent' and not sent then
  redis.call('HSET', state, field, claim .. ' sent')
elseif news == 'unsent' or (news == 'gone' and not sent) then
  redis.call('HSET', state, field, '0 refused')
end
return sent and 1 or 0
