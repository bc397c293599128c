#!lua flags=no-writes
-- Reads an ask, its request and its claim at one instant.
--
-- KEYS: input, meta, state, pending, messages
-- ARGV: ask_field
-- Returns: nil, or {record, request, claim, the deadline that --interrupt-ttl gives it, now}
local ask = live_ask(messages, ask_field, state, meta, input)
if not ask then return false end
local request, claim = unpack(redis.call('HMGET', state, ask.request, ask.claim))
return {cjson.encode(ask), request, claim, redis.call('ZSCORE', pending, ask.request), now_ms()}
