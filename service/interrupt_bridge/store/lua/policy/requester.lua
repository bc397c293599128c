#!lua flags=no-writes
-- Returns who began a task, or nil.
--
-- KEYS: messages
-- ARGV: task_id
return requester_of(messages, task_id)
