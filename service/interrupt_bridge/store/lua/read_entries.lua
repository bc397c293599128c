#!lua flags=no-writes
-- Reads the log's entries until they come to a size.
--
-- KEYS: log
-- ARGV: after, max_entries, max_bytes
-- Returns: the entries, as XRANGE gives them
max_entries, max_bytes = tonumber(max_entries), tonumber(max_bytes)
local found, bytes = {}, 0
walk('XRANGE', log, '(' .. after, '+', function(id, fields)
  for i = 1, #fields do bytes = bytes + #fields[i] end
  found[#found + 1] = {id, fields}
  return #found < max_entries and bytes < max_bytes
end)
return found
