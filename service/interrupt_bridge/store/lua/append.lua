#!lua
-- Takes or renews a runtime's lease, and appends events under it.
--
-- KEYS: input, connectors
-- ARGV: runtime, owner, its declaration without `until`, the lease in ms (0 gives it up), '1' if
--   the owner has held it before, then each entry as a count and its fields
-- Requires: no other process holds the lease. To renew it, none may have held it meanwhile, or
--   the events would follow newer ones.
-- Returns: {'taken'}; {'held', the last entry's id if any}; or, if the declaration was not this
--   owner's, {'new', an id that is after every entry so far}
local input, connectors = KEYS[1], KEYS[2]
local runtime, owner, declaration, lease_ms, renewing = unpack(ARGV, 1, 5)
local now = now_ms()

local last = declaration_of(connectors, runtime)
local ours = last and last.owner == owner
if last and not ours and (renewing == '1' or last['until'] > now) then return {'taken'} end
local lease = '{"until":' .. digits(now + lease_ms) .. ',' .. string.sub(declaration, 2)
redis.call('HSET', connectors, runtime, lease)
local id = append_all(input, 6)
if ours and renewing == '1' then return {'held', id} end
return {'new', id or digits(now) .. '-4294967296'}
