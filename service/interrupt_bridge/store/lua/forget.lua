#!lua flags=allow-oom
-- Deletes records that have outlived the de-duplication window, and the journal entries that
-- named them.
--
-- KEYS: input, journal, meta, state, tasks, owed, answers, messages, sessions
-- ARGV: old_revision, new_revision, journal_from, journal_entry, packed_work
-- The journal is kept from `journal_from` on, and `journal_entry` names the records that must stay.
-- The work is a MessagePack map of `fields`, `requests`, `chunks`, `tasks`, `listings` and `events`.
-- Requires: the revision is unchanged.
-- Returns: 'committed' or 'conflict'
local revision = redis.call('HGET', meta, 'revision')
if revision == new_revision then return 'committed' end
if revision ~= old_revision then return 'conflict' end

-- In this order, a failure half way leaves only work to be done again.
local gone = cmsgpack.unpack(packed_work)
redis.call('HSET', meta, 'revision', new_revision)
if journal_entry ~= '' then redis.call('XADD', journal, '*', 'keys', journal_entry) end
for _, fields in ipairs(gone.events) do redis.call('XADD', input, '*', unpack(fields)) end
call_with_all('ZREM', tasks, gone.tasks)
call_with_all('ZREM', sessions, gone.listings)
if redis.call('ZCOUNT', owed, 0, 0) > 0 then call_with_all('ZREM', owed, gone.requests) end
if redis.call('HLEN', answers) > 1 then call_with_all('HDEL', answers, gone.requests) end
call_with_all('HDEL', messages, gone.chunks)
call_with_all('HDEL', state, gone.fields)
redis.call('XTRIM', journal, 'MINID', journal_from)
return 'committed'
