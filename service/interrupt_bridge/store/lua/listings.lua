#!lua flags=no-writes
-- Returns the last members of some ranges of the index of sessions, as one list.
--
-- KEYS: sessions
-- ARGV: count, ...
-- The rest is each range, as its upper and its lower bound. `count` is for each.
local found = {}
for i = REST, #ARGV, 2 do
  local members = redis.call('ZREVRANGEBYLEX', sessions, ARGV[i], ARGV[i + 1], 'LIMIT', 0, count)
  for _, member in ipairs(members) do found[#found + 1] = member end
end
return found
