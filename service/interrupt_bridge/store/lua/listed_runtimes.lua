#!lua flags=no-writes
-- Returns the runtimes that have a session in the index, with one look for each.
--
-- KEYS: sessions
local found, from = {}, '('
while true do
  local member = redis.call('ZRANGEBYLEX', sessions, from, '+', 'LIMIT', 0, 1)[1]
  if not member then return found end
  found[#found + 1] = string.match(member, '^[^\31]*')
  from = '[' .. found[#found] .. '\32'
end
