#!lua
-- Takes or renews the lease on a target's place in the log, and saves that place.
--
-- KEYS: cursors
-- ARGV: target, owner, lease_ms, saved
-- A lease of 0 ms is given up. `saved` is the place as JSON, or '' to take the lease.
-- Requires: no other process holds the lease. To save, none may have held it meanwhile.
-- Returns: the time, and the place as it is stored; or nil if the lease is another's
local now = now_ms()
local parsed, place = pcall(cjson.decode, redis.call('HGET', cursors, target) or '')
if not parsed then place = {owner = owner, ['until'] = 0} end
-- A lease that ends much later than a new one would was given before the clock went back.
local held = place['until'] > now and place['until'] < now + lease_ms + 10000
if place.owner ~= owner and (saved ~= '' or held) then return false end
if saved ~= '' then place = cjson.decode(saved) end
place.owner, place['until'] = owner, now + lease_ms
local text = cjson.encode(place)
redis.call('HSET', cursors, target, text)
return {now, text}
