#!lua
-- Notes in a request's claim how its answer's delivery goes. So an answer is sent at most once,
-- and whoever waits on it learns its fate even if no worker is up.
--
-- KEYS: state, connectors
-- ARGV: claim field, the news, a word that names this attempt, runtime, the lease's owner,
--   ms for which a new claim holds
-- The news is one of
--   'sending': it is about to go to the runtime. The claim gains `<attempt> sent`.
--   'taken':   the runtime accepted it. The claim ends in `taken sent`.
--   'refused': the runtime does not have this answer, and never will
-- Returns: 'marked'; 'unclaimed' if it is not an answer's; 'sent' if another attempt has sent it;
--   or 'lapsed' if the lease is not the owner's, so the prompt may have been given up for lost
local state, connectors = KEYS[1], KEYS[2]
local field, news, attempt, runtime, owner, claim_ms = unpack(ARGV)

local claim = redis.call('HGET', state, field)
-- A program may have queued the command by itself, with no claim.
if not claim and news == 'sending' then claim = digits(now_ms() + tonumber(claim_ms)) .. ' unnamed' end
local head, marks = string.match(claim or '', '^(%d+ %S+)(.*)$')
if not head or string.find(head, ' deadline$') or string.find(head, ' refused$') then
  return 'unclaimed'
end
local ours = ' ' .. attempt .. ' sent'
if marks ~= '' and marks ~= ours then return 'sent' end

if news == 'sending' then
  local holder = lease_holder(connectors, runtime, now_ms())
  if not holder or holder.owner ~= owner then return 'lapsed' end
  redis.call('HSET', state, field, head .. ours)
elseif news == 'taken' then
  redis.call('HSET', state, field, head .. ' taken sent')
else
  redis.call('HSET', state, field, '0 refused')
end
return 'marked'
