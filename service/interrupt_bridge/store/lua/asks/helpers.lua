-- store/asks.py explains an ask's record.

-- Whether the worker has yet to reach this entry. After a failover, the entry may be gone.
local function is_unread(meta, input, entry)
  local cursor = redis.call('HGET', meta, 'cursor') or '0-0'
  return before(cursor, entry) and #redis.call('XRANGE', input, entry, entry) > 0
end

-- An ask whose event was lost before a worker had read it counts as never made.
local function live_ask(messages, ask_field, state, meta, input)
  local ask = read_ask(messages, ask_field)
  if not ask then return nil end
  local shown = redis.call('HEXISTS', state, ask.request) == 1
  return (shown or is_unread(meta, input, ask.entry)) and ask or nil
end
