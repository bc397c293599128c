#!lua flags=no-writes
-- Reads a bounded page of the history.
--
-- KEYS: history
-- ARGV: command, first, final, text
-- The command is XRANGE or XREVRANGE. Only records that hold `text` are returned ('' for all).
-- Returns: where the next page begins (nil at the end), and each record's id and fields in turn
local found, bytes, find, last = {}, 0, string.find, nil
local ended = walk(command, history, first, final, function(id, fields)
  last, bytes = id, bytes + history_size(fields)
  -- The ending, and what was said. Whatever lacks the first is returned, to be reported.
  if find(fields[4] or text, text, 1, true) or find(fields[8] or '', text, 1, true) then
    found[#found + 1], found[#found + 2] = id, fields
  end
  return bytes < 262144
end)
return {not ended and '(' .. last, found}
