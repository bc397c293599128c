#!lua flags=no-writes
-- Reads records. Most keys are new, and redis-py is slow to send one argument for each.
--
-- KEYS: state
-- ARGV: a MessagePack list of the records' keys
-- Returns: a flat list of key and record, for those that exist
local keys, found = cmsgpack.unpack(ARGV[1]), {}
for from = 1, #keys, 2000 do
  local records = redis.call('HMGET', KEYS[1], unpack(keys, from, math.min(from + 1999, #keys)))
  for i = 1, #records do
    if records[i] then
      found[#found + 1] = keys[from + i - 1]
      found[#found + 1] = records[i]
    end
  end
end
return found
