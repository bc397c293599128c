#!lua flags=no-writes
-- Reads fields of the state, in order, until their values come to a size.
--
-- KEYS: state
-- ARGV: max_bytes, ...
-- The rest is the fields' names.
-- Returns: a value or nil for each of the first fields
local found, bytes = {}, 0
for i = REST, #ARGV do
  local value = redis.call('HGET', state, ARGV[i])
  found[#found + 1], bytes = value, bytes + #(value or '')
  if bytes >= tonumber(max_bytes) then break end
end
return found
