#!lua
-- Keeps room for a push configuration, so that storing it later cannot pass a limit.
--
-- KEYS: of_task, pushes, reservations
-- ARGV: reservation, life_ms, task_limit, stream_limit
-- The reservation is JSON: name, task and attempt.
-- Returns: 'reserved', 'task full' or 'stream full'
local wanted, now = cjson.decode(reservation), now_ms()
redis.call('ZREMRANGEBYSCORE', reservations, 0, digits(now))

local function others(key, task)
  local names, count = {}, 0
  for _, name in ipairs(redis.call('SMEMBERS', key)) do names[name] = true end
  for _, text in ipairs(redis.call('ZRANGE', reservations, 0, -1)) do
    local held = cjson.decode(text)
    if not task or held.task == task then names[held.name] = true end
  end
  if names[wanted.name] then return 0 end -- Replacing one takes no more room.
  for _ in pairs(names) do count = count + 1 end
  return count
end

if others(of_task, wanted.task) >= tonumber(task_limit) then return 'task full' end
if others(pushes) >= tonumber(stream_limit) then return 'stream full' end
redis.call('ZADD', reservations, digits(now + life_ms), reservation)
redis.call('PEXPIRE', reservations, life_ms)
return 'reserved'
