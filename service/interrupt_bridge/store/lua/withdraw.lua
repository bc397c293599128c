#!lua
-- Cancels a submitted task, unless a connector or its deadline has taken it: see take.lua.
--
-- KEYS: input, submitted, audit, meta
-- ARGV: task_id, attempt, note, ...
-- Returns: 1, also for a repeat, or 0 if another had taken the task
if not redis.call('ZSCORE', submitted, task_id) then
  return redis.call('ZSCORE', submitted, attempt) and 1 or 0
end
audit_note(audit, meta, note)
redis.call('ZADD', submitted, digits(-now_ms()), attempt)
append_all(input, REST)
return redis.call('ZREM', submitted, task_id)
