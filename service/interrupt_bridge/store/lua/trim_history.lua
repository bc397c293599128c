#!lua flags=allow-oom
-- Removes a bounded part of the history, and of the audit: the oldest records, while they are too
-- old or too many. Each is complete only from then on, and `_cut` counts those not too old.
-- The audit may take a tenth of the history's size, on top of it.
--
-- KEYS: history, audit, meta
-- ARGV: retention_ms, most_bytes
-- Returns: 1 if more may be left
local horizon = now_ms() - retention_ms

local function trim(stream, name, most)
  local size, since = unpack(redis.call('HMGET', meta, name .. '_bytes', name .. '_since'))
  size, since = tonumber(size), tonumber(since)
  if not size or size == 0 then return false end

  local freed, gone, cut = 0, 0, 0
  local ended = walk('XRANGE', stream, '-', '+', function(id, fields)
    local at = tonumber(string.match(id, '%d+'))
    if at >= horizon and size - freed <= most then return false end
    if at >= horizon then cut = cut + 1 end
    gone, freed, since = gone + 1, freed + history_size(fields), math.max(since or 0, at + 1)
    return freed < 1048576
  end)
  if gone > 0 then redis.call('XTRIM', stream, 'MAXLEN', redis.call('XLEN', stream) - gone) end
  if ended and freed < size then
    -- Someone else has removed records.
    freed, since = size, now_ms()
  end
  if freed == 0 then return false end
  -- Someone else may have added records. A size of 0 would end the trimming of those that are left.
  local left = digits(ended and 0 or math.max(size - freed, 1))
  redis.call('HSET', meta, name .. '_bytes', left, name .. '_since', digits(since))
  if cut > 0 then redis.call('HINCRBY', meta, name .. '_cut', cut) end
  return freed >= 1048576
end

local more = trim(history, 'history', tonumber(most_bytes))
return (trim(audit, 'audit', most_bytes / 10) or more) and 1 or 0
