#!lua flags=allow-oom
-- Deletes records that have outlived the de-duplication window, and the journal entries that
-- named them.
--
-- KEYS: input, journal, meta, state, tasks, owed, answers
-- ARGV: the revision that was read, the new revision, the first journal id to keep, a journal
--   entry for records that must stay, and a MessagePack map of `fields`, `requests`, `tasks`
--   and `events`
-- Requires: the revision is unchanged.
-- Returns: 'committed' or 'conflict'
local input, journal, meta, state, tasks, owed, answers = unpack(KEYS)
local revision = redis.call('HGET', meta, 'revision')
if revision == ARGV[2] then return 'committed' end
if revision ~= ARGV[1] then return 'conflict' end

-- In this order, a failure half way leaves only work to be done again.
local gone = cmsgpack.unpack(ARGV[5])
redis.call('HSET', meta, 'revision', ARGV[2])
if ARGV[4] ~= '' then redis.call('XADD', journal, '*', 'keys', ARGV[4]) end
for _, fields in ipairs(gone.events) do redis.call('XADD', input, '*', unpack(fields)) end
call_with_all('ZREM', tasks, gone.tasks)
if redis.call('ZCOUNT', owed, 0, 0) > 0 then call_with_all('ZREM', owed, gone.requests) end
if redis.call('HLEN', answers) > 1 then call_with_all('HDEL', answers, gone.requests) end
call_with_all('HDEL', state, gone.fields)
redis.call('XTRIM', journal, 'MINID', ARGV[3])
return 'committed'
