#!lua
-- Claims a pending request for an answer, and queues its command. The first claim wins.
--
-- KEYS: input, meta, state, pending, deadlines, connectors, commands, answers, messages, policy
-- ARGV: runtime, request, field, digest, command, said, revision, ask_field, ...
-- The rest is the entry that resolves the prompt. It is for a durable ask, which has no connector.
-- `revision` is that of the policy which lets this answer through, or 'any'.
-- Returns: 'queued' (also for a repeat), 'expired', 'taken', 'offline', 'policy' if another is
--   stored, or 'closed' if the request or its agent no longer waits
local now = now_ms()
local deadline = redis.call('ZSCORE', pending, request)
if not deadline then return 'closed' end
deadline = redis.call('ZSCORE', deadlines, request) or deadline

local claim = read_claim(state, field)
if not holds(claim, now) and after('lapse', claim) then
  claim.state = after('lapse', claim)
  save_claim(state, field, claim)
end
local has_answer = not CLAIMS.without_answer[claim.state]
local function refusal(why)
  return has_answer and claim.digest == digest and 'queued' or why
end

-- An event that the worker has yet to read may say that the agent got a posted answer.
local function worker_keeps_up()
  local cursor = redis.call('HGET', meta, 'cursor') or '0-0'
  local unread = redis.call('XRANGE', input, '(' .. cursor, '+', 'COUNT', 1)[1]
  return not unread or math.abs(now - string.match(unread[1], '%d+')) < 200
end

local connector = declaration_of(connectors, runtime)
local step = connector and connector.confirms == true and 'queue' or 'post'
local ask = read_ask(messages, ask_field)
if ask and ask.request == request then step = 'keep' end
local following = after(step, claim)
if CLAIMS.past_deadline[claim.state] then return refusal('expired') end
if not following or holds(claim, now) then return has_answer and refusal('taken') or 'closed' end
if math.ceil(deadline / 1000) * 1000 <= now then return refusal('expired') end
if has_answer and not worker_keeps_up() then return refusal('taken') end
if revision ~= 'any' and revision ~= (redis.call('HGET', policy, 'revision') or '') then
  return refusal('policy')
end

local id
if step == 'keep' then
  append_all(input, REST)
  ask.said = said
  redis.call('HSET', messages, ask_field, cjson.encode(ask))
else
  id = enqueue(connectors, commands, runtime, 'answer', command, now)
  if not id then return refusal('offline') end
end
-- A connector that marks nothing goes by the clock, which can step back.
if claim.command then redis.call('XDEL', commands, claim.command) end
save_claim(state, field, {state = following, ['until'] = now + CLAIMS.hold_ms, digest = digest, command = id})
redis.call('HSET', answers, request, said)
return 'queued'
