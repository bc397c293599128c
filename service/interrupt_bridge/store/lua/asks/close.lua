#!lua
-- Ends an ask without an answer, unless an answer or the deadline has its claim already.
--
-- KEYS: input, meta, state, messages, audit
-- ARGV: ask_field, request, step, note, ...
-- The rest is the entry that ends its prompt.
local ask = live_ask(messages, ask_field, state, meta, input)
if not ask or ask.request ~= request then return end
local claim = read_claim(state, ask.claim)
if not after('keep', claim) then return end
if note ~= '' then audit_note(audit, meta, note) end
append_all(input, REST)
claim.state = after(step, claim)
save_claim(state, ask.claim, claim)
