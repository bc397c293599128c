#!lua
-- Takes a submitted task and appends its first events. The connector, a cancel and the deadline
-- for delivery compete for it, and one wins.
--
-- KEYS: input, submitted
-- ARGV: task id, a random word that names this attempt, then each entry as a count and its fields
-- The winning attempt stays in `submitted` for a minute, with the negative of the time as its score.
-- Returns: 1, also for a repeat of the attempt that won, or 0 if another had taken the task
local input, submitted, task_id, attempt = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
if not redis.call('ZSCORE', submitted, task_id) then
  return redis.call('ZSCORE', submitted, attempt) and 1 or 0
end
redis.call('ZADD', submitted, digits(-now_ms()), attempt)
append_all(input, 3)
return redis.call('ZREM', submitted, task_id)
