#!lua flags=no-writes
-- Reads records. Most keys are new, and redis-py is slow to send one argument for each.
--
-- KEYS: state
-- ARGV: a MessagePack list of the records' keys, few enough for `unpack`
-- Returns: a flat list of key and record, for those that exist
local keys, found = cmsgpack.unpack(ARGV[1]), {}
local records = redis.call('HMGET', KEYS[1], unpack(keys))
for i = 1, #records do
  if records[i] then
    found[#found + 1] = keys[i]
    found[#found + 1] = records[i]
  end
end
return found
