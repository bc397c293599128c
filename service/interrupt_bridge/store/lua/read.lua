#!lua flags=no-writes
-- Reads a stream's head, and entries up to a count and a size. XREADGROUP cannot bound bytes.
--
-- KEYS: meta, the stream to read
-- ARGV: the id to read after ('' for the cursor), the last id to read, max entries, max bytes
-- Returns: {format, cursor, offset, revision}, the time, whether more may follow, and a flat
--   list of id and content. The content of an entry with an `event` alone is that field's value.
local meta, stream = KEYS[1], KEYS[2]
local after, last, max_entries, max_bytes = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])

local head = redis.call('HMGET', meta, 'format', 'cursor', 'offset', 'revision')
if after == '' then after = head[2] or '0-0' end

local found, size, bytes, step, more = {}, 0, 0, 1, 1
while size < 2 * max_entries and bytes < max_bytes do
  -- Small steps, because an entry's size is known only once it has been read.
  local entries = redis.call('XRANGE', stream, '(' .. after, last, 'COUNT', tostring(step))
  for i = 1, #entries do
    -- What is returned sets the size of the next script, so the rest of a step is left.
    if bytes >= max_bytes then return {head, now_ms(), 1, found} end
    local fields = entries[i][2]
    for j = 1, #fields do bytes = bytes + #fields[j] end
    after = entries[i][1]
    found[size + 1] = after
    found[size + 2] = #fields == 2 and fields[1] == 'event' and fields[2] or fields
    size = size + 2
  end
  if #entries < step then
    more = 0
    break
  end
  step = math.min(2 * step, 16)
end
return {head, now_ms(), more, found}
