#!lua flags=no-writes
-- Reads a bounded page of the history.
--
-- KEYS: history
-- ARGV: XRANGE or XREVRANGE, its first and last id, and text that a record must hold ('' for any)
-- Returns: the last id looked at (nil at the end), and for each record its id, the asked update,
--   the resolved update, and the rest of its fields
local history, command, from, to, text = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local found, bytes, step, find, last = {}, 0, 1, string.find, nil
while bytes < 1048576 do
  local entries = redis.call(command, history, from, to, 'COUNT', step)
  for _, entry in ipairs(entries) do
    if bytes >= 1048576 then return {'(' .. last, found} end
    local fields = entry[2]
    last, bytes = entry[1], bytes + #fields[2] + #fields[4] + #(fields[8] or '')
    if find(fields[4], text, 1, true) or (fields[8] and find(fields[8], text, 1, true)) then
      local size = #found
      found[size + 1], found[size + 2], found[size + 3] = entry[1], fields[2], fields[4]
      found[size + 4] = #fields > 4 and {fields[6], fields[8], fields[10]} or false
    end
  end
  if #entries < step then return {false, found} end
  -- An entry's size is known only once it has been read, so the steps start small.
  from, step = '(' .. last, math.min(2 * step, 32)
end
return {from, found}
