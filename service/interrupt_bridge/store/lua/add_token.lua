#!lua
-- Stores a token's record, unless its name is in use.
--
-- KEYS: tokens
-- ARGV: the token's digest, its name, its record
-- Returns: 1, also for a repeat, or 0
local stored = redis.call('HGETALL', KEYS[1])
for i = 1, #stored, 2 do
  local parsed, record = pcall(cjson.decode, stored[i + 1])
  if parsed and type(record) == 'table' and record.name == ARGV[2] then
    return stored[i] == ARGV[1] and 1 or 0
  end
end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1
