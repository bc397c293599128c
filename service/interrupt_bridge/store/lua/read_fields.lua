#!lua flags=no-writes
-- Reads a hash's fields, in order, until their values come to a size.
--
-- KEYS: the hash
-- ARGV: max bytes, then the fields' names
-- Returns: a value or nil for each of the first fields
local found, bytes, max_bytes = {}, 0, tonumber(ARGV[1])
for i = 2, #ARGV do
  found[i - 1] = redis.call('HGET', KEYS[1], ARGV[i])
  bytes = bytes + #(found[i - 1] or '')
  if bytes >= max_bytes then break end
end
return found
