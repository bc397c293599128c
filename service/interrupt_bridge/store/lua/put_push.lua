#!lua
-- Stores a push configuration. One that replaces an active one goes on where that one is.
--
-- KEYS: key, of_task, pushes
-- ARGV: name, text, seconds
local stored = redis.call('GET', key)
if stored and redis.call('SISMEMBER', pushes, name) == 1 then
  local old, new = cjson.decode(stored), cjson.decode(text)
  new.run, new.after, new.announces = old.run, old.after, old.announces
  text = cjson.encode(new)
end
redis.call('SET', key, text, 'EX', seconds)
redis.call('SADD', of_task, name)
redis.call('EXPIRE', of_task, seconds)
redis.call('SADD', pushes, name)
