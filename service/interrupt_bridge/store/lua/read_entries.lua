#!lua flags=no-writes
-- Reads a stream's entries until they come to a size.
--
-- KEYS: the stream
-- ARGV: the id to read after, max entries, max bytes
-- Returns: the entries, as XRANGE gives them
local after, max_entries, max_bytes = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local found, bytes, step = {}, 0, 1
while #found < max_entries do
  local entries = redis.call('XRANGE', KEYS[1], '(' .. after, '+', 'COUNT', step)
  for _, entry in ipairs(entries) do
    for _, text in ipairs(entry[2]) do bytes = bytes + #text end
    found[#found + 1], after = entry, entry[1]
    if bytes >= max_bytes then return found end
  end
  if #entries < step then break end
  -- An entry's size is known only once it has been read, so the steps start small.
  step = math.min(2 * step, 16)
end
return found
