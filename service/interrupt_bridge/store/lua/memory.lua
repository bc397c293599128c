#!lua flags=no-writes
-- Returns Redis's estimate of the bytes in a stream's fixed keys.
--
-- KEYS: input, log, dead, journal, history, meta, state, connectors, answers, messages, pending,
--   tasks, open, submitted, runtimes, workers, deadlines, owed, sessions, away, audit, policy
local bytes = 0
for _, key in ipairs(KEYS) do
  bytes = bytes + (redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 1000) or 0)
end
return bytes
