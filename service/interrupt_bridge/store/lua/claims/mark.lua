#!lua
-- Takes one of the connector's steps, if the claim belongs to this command and this attempt.
--
-- KEYS: input, state, connectors
-- ARGV: runtime, owner, field, asked_field, command, attempt, step, narrowed, ...
-- The rest is the entry that resolves the prompt, if the agent took the answer. It is appended in
-- any case, and here, so that no crash can come between the claim and the event.
-- Returns: 'marked', 'refused', or 'lapsed' if the lease is not the owner's, so that the prompt may
--   have been given up for lost
local claim, now = read_claim(state, field), now_ms()
append_all(input, REST)
local ours = claim.command == command and (claim.attempt or attempt) == attempt
local following = ours and after(step, claim)
if not following then return 'refused' end

if step == 'send' then
  -- A connector's Redis user has no HEXISTS.
  if not holds(claim, now) or not redis.call('HGET', state, asked_field) then return 'refused' end
  local holder = lease_holder(connectors, runtime, now)
  if not holder or holder.owner ~= owner then return 'lapsed' end
  claim.attempt, claim.narrowed = attempt, narrowed == '1'
elseif step == 'unsend' then
  claim.attempt = nil
elseif step == 'refuse' then
  claim['until'] = 0
end
claim.state = following
save_claim(state, field, claim)
return 'marked'
