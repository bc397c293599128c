#!lua
-- Removes a connector's declaration, and appends the events that end what it left open.
--
-- KEYS: input, connectors
-- ARGV: runtime, owner, the end of its lease as the caller saw it ('' for any), then each entry as
--   a count and its fields
-- Requires: the lease has been neither renewed nor taken over, or a live process would lose its tasks.
-- Returns: 1, or 0 if nothing was done
local input, connectors, runtime, owner, lease_end = KEYS[1], KEYS[2], ARGV[1], ARGV[2], ARGV[3]
local last = declaration_of(connectors, runtime)
if not last or last.owner ~= owner then return 0 end
if lease_end ~= '' and last['until'] ~= tonumber(lease_end) then return 0 end
append_all(input, 4)
return redis.call('HDEL', connectors, runtime)
