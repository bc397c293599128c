#!lua flags=no-writes
-- Reads a stream's head, and entries up to a count and a size. XREADGROUP cannot bound bytes.
--
-- KEYS: meta, stream
-- ARGV: after, last, max_entries, max_bytes
-- It reads the ids after `after` ('' for the cursor), up to `last`.
-- Returns: {format, cursor, offset, revision}, the time, whether more may follow, and a flat
--   list of id and content. The content of an entry with an `event` alone is that field's value.
max_entries, max_bytes = tonumber(max_entries), tonumber(max_bytes)

local head = redis.call('HMGET', meta, 'format', 'cursor', 'offset', 'revision')
if after == '' then after = head[2] or '0-0' end

local found, size, bytes = {}, 0, 0
local ended = walk('XRANGE', stream, '(' .. after, last, function(id, fields)
  for i = 1, #fields do bytes = bytes + #fields[i] end
  found[size + 1] = id
  found[size + 2] = #fields == 2 and fields[1] == 'event' and fields[2] or fields
  size = size + 2
  return size < 2 * max_entries and bytes < max_bytes
end)
return {head, now_ms(), ended and 0 or 1, found}
