#!lua flags=no-writes
-- Reads records. Most keys are new, and redis-py is slow to send one argument for each.
--
-- KEYS: state
-- ARGV: packed_keys
-- They are a MessagePack list of the records' keys, few enough for `unpack`.
-- Returns: a flat list of key and record, for those that exist
local keys, found = cmsgpack.unpack(packed_keys), {}
local records = redis.call('HMGET', state, unpack(keys))
for i = 1, #records do
  if records[i] then
    found[#found + 1] = keys[i]
    found[#found + 1] = records[i]
  end
end
return found
