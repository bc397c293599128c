#!lua flags=no-writes
-- Reads a bounded page of the history.
--
-- KEYS: history
-- ARGV: XRANGE or XREVRANGE, its first and last id, and text that a record must hold ('' for any)
-- Returns: the last id looked at (nil at the end), and for each record its id, the asked update,
--   the resolved update, and the rest of its fields
local history, command, from, to, text = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local found, bytes, step = {}, 0, 1
while bytes < 1048576 do
  local entries = redis.call(command, history, from, to, 'COUNT', step)
  for _, entry in ipairs(entries) do
    if bytes >= 1048576 then return {from, found} end
    local fields = entry[2]
    from, bytes = '(' .. entry[1], bytes + history_size(fields)
    if string.find(fields[4], text, 1, true) or string.find(fields[8] or '', text, 1, true) then
      local size = #found
      found[size + 1], found[size + 2], found[size + 3] = entry[1], fields[2], fields[4]
      found[size + 4] = #fields > 4 and {fields[6], fields[8], fields[10]} or false
    end
  end
  if #entries < step then return {false, found} end
  step = math.min(2 * step, 16)
end
return {from, found}
