#!lua
-- Replaces or removes the declaration of a connector that has left, and appends the events that
-- end what it left open.
--
-- KEYS: input, connectors
-- ARGV: runtime, owner, lease_end, declaration, ...
-- `lease_end` is as the caller saw it, or '' for any. The declaration has no `until`, and ''
-- removes it. The rest is each entry, as a count and its fields.
-- Requires: the lease has been neither renewed nor taken over, or a live process would lose its tasks.
-- Returns: 1, or 0 if nothing was done
local last = declaration_of(connectors, runtime)
if not last or last.owner ~= owner then return 0 end
if lease_end ~= '' and last['until'] ~= tonumber(lease_end) then return 0 end
append_all(input, REST)
if declaration == '' then return redis.call('HDEL', connectors, runtime) end
declare(connectors, runtime, declaration, math.min(last['until'], now_ms()))
return 1
