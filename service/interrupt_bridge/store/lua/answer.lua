#!lua
-- Claims a pending request for an answer, and queues the command. The first claim wins.
--
-- KEYS: state, pending, connectors, commands, deadlines, answers
-- ARGV: runtime, request key, claim field, the answer's digest, the command, ms that a claim holds,
--   and the answer as the history will have it
-- A claim is `<void after, in ms> <owner>`, and the marks of mark.lua. The owner is a digest,
--   `deadline` or `refused`.
-- Returns: 'queued' (also for a repeat), 'closed', 'expired', 'refused', 'taken' or 'offline'
local state, pending, connectors, commands, deadlines, answers = unpack(KEYS)
local runtime, request, claim_field, digest, command, holds_ms, said = unpack(ARGV)
local now = now_ms()

local deadline = redis.call('ZSCORE', pending, request)
if not deadline then return 'closed' end
deadline = redis.call('ZSCORE', deadlines, request) or deadline
local void_after, owner = string.match(redis.call('HGET', state, claim_field) or '', '(%d+) (%S+)')
if owner == 'deadline' then return 'expired' end
if owner == 'refused' then return 'refused' end
if owner and tonumber(void_after) > now then return owner == digest and 'queued' or 'taken' end
if math.ceil(deadline / 1000) * 1000 <= now then return 'expired' end

if not enqueue(connectors, commands, runtime, 'answer', command, now) then return 'offline' end
redis.call('HSET', state, claim_field, digits(now + holds_ms) .. ' ' .. digest)
redis.call('HSET', answers, request, (declaration_of(connectors, runtime).confirms == true and '1' or '0') .. said)
return 'queued'
