#!lua
-- Takes a submitted task and appends its first events. The connector, a cancel and the deadline
-- for delivery compete for it, and one wins.
--
-- KEYS: input, submitted
-- ARGV: task_id, attempt, ...
-- `attempt` is a random word. The rest is each entry, as a count and its fields.
-- The winning attempt stays in `submitted` for a minute, with the negative of the time as its score.
-- Returns: 1, also for a repeat of the attempt that won, or 0 if another had taken the task
if not redis.call('ZSCORE', submitted, task_id) then
  return redis.call('ZSCORE', submitted, attempt) and 1 or 0
end
redis.call('ZADD', submitted, digits(-now_ms()), attempt)
append_all(input, REST)
return redis.call('ZREM', submitted, task_id)
