#!lua
-- Takes or renews a runtime's lease, and appends events under it.
--
-- KEYS: input, connectors
-- ARGV: runtime, owner, declaration, lease_ms, renewing, replacing, ...
-- The declaration has no `until`. A lease of 0 ms is given up. `renewing` is '1' if the owner has
-- held it before. It may take over from the owner `replacing`. The rest is each entry, as a count and its fields.
-- Requires: no other process holds the lease. To renew it, none may have held it meanwhile, or
--   the events would follow newer ones.
-- Returns: {'taken'}; {'held', the last entry's id if any}; or, if the declaration was not this
--   owner's or had been given up, {'new', an id that is after every entry so far}
local now = now_ms()

local last = declaration_of(connectors, runtime)
local ours = last and last.owner == owner
local theirs = last and not ours and (replacing == '' or last.owner ~= replacing)
if theirs and (renewing == '1' or last['until'] > now) then return {'taken'} end
declare(connectors, runtime, declaration, now + lease_ms)
local id = append_all(input, REST)
if ours and renewing == '1' and not last.left_open then return {'held', id} end
return {'new', id or digits(now) .. '-4294967296'}
