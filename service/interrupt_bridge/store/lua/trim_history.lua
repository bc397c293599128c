#!lua flags=allow-oom
-- Removes a bounded part of the history: its oldest records, while they are too old or it is too
-- large. It is complete only from then on.
--
-- KEYS: history, meta
-- ARGV: the retention in ms, the most bytes
-- Returns: 1 if more may be left
local history, meta = KEYS[1], KEYS[2]
local horizon, most = now_ms() - ARGV[1], tonumber(ARGV[2])
local size, since = unpack(redis.call('HMGET', meta, 'history_bytes', 'history_since'))
size, since = tonumber(size), tonumber(since)
if not size or size == 0 then return 0 end

local freed, step = 0, 1
while freed < 1048576 do
  local entries, gone = redis.call('XRANGE', history, '-', '+', 'COUNT', step), 0
  for _, entry in ipairs(entries) do
    local at = tonumber(string.match(entry[1], '%d+'))
    if at >= horizon and size - freed <= most then break end
    gone, freed, since = gone + 1, freed + history_size(entry[2]), math.max(since or 0, at + 1)
  end
  if gone > 0 then redis.call('XTRIM', history, 'MAXLEN', redis.call('XLEN', history) - gone) end
  if #entries == 0 and freed < size then
    -- Someone else has removed records.
    freed, since = size, now_ms()
  end
  if gone < step then break end
  step = math.min(2 * step, 16)
end
if freed == 0 then return 0 end
redis.call('HSET', meta, 'history_bytes', digits(math.max(size - freed, 0)), 'history_since', digits(since))
return freed >= 1048576 and 1 or 0
