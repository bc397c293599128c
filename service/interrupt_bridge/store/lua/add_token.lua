#!lua
-- Stores a token's record, unless its name is in use or the stream has its limit of tokens.
--
-- KEYS: tokens, audit, meta
-- ARGV: digest, name, record, limit, note
-- Returns: 'added' (also for a repeat), 'name in use' or 'full'
local stored = redis.call('HGETALL', tokens)
for i = 1, #stored, 2 do
  local parsed, token = pcall(cjson.decode, stored[i + 1])
  if parsed and type(token) == 'table' and token.name == name then
    return stored[i] == digest and 'added' or 'name in use'
  end
end
if #stored / 2 >= tonumber(limit) then return 'full' end
audit_note(audit, meta, note)
redis.call('HSET', tokens, digest, record)
return 'added'
